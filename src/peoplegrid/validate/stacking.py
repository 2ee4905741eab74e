"""Fitting to the whole survey the variants that the stack gives a share of the map's draws."""

from peoplegrid.config import Config
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.predict.plan import mapped_mixture
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.validate.folds import naming_the_fit


def fit_variants(config: Config, layout: Layout, threads: int) -> None:
    prepared = Prepared.load(layout.prepared)
    with atomic(layout.variants) as folder:
        folder.mkdir()
        for name in mapped_mixture(config, layout).chosen:
            if name != MAIN:
                spec = specify(config, config.variants[name], prepared, prepared.survey)
                with naming_the_fit(name, "the whole survey"):
                    fit_model(spec, config.seed, config.predict.draws, threads).posterior.save(folder / name)
