"""Fitting a variant to the whole survey, for the comparison of totals and for a stack."""

from peoplegrid.config import Config
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import Layout
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.validate.folds import naming_the_fit


def fit_variant(config: Config, layout: Layout, variant: str, threads: int) -> None:
    prepared = Prepared.load(layout.prepared)
    spec = specify(config, config.variants[variant], prepared, prepared.survey)
    with naming_the_fit(variant, "the whole survey"):
        posterior = fit_model(spec, config.seed, config.predict.draws, threads).posterior
    with atomic(layout.variants / variant) as folder:
        posterior.save(folder)
