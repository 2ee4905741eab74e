"""The first step of prediction: apply the fit to the cells, carry it to the map's date, and meet any known totals."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import Shares
from peoplegrid.age_sex.gradients import Gradients
from peoplegrid.config import Config
from peoplegrid.core.files import atomic, load_array
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.forecast.setup import Setup
from peoplegrid.households.rates import Households
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.adjustments import Adjustments, adjustments
from peoplegrid.model.posterior import Posterior
from peoplegrid.population.plan import Plan
from peoplegrid.predict.arrange import arranged, in_stored_order
from peoplegrid.predict.dating import people_by_group, with_forecast
from peoplegrid.predict.predictor import Predictor
from peoplegrid.predict.stacking import Mixture
from peoplegrid.predict.store import write_plan
from peoplegrid.predict.totals.land import NO_LAND
from peoplegrid.prepare.prepared import Prepared


@dataclass(frozen=True)
class Applied:
    """One variant's fit, applied to the rows of `Prepared.places`."""

    features: Features
    recipe: Recipe
    extrapolated: np.ndarray
    source: np.ndarray  # these two are as in `PosteriorDraws`
    growth: np.ndarray
    calibration: pd.DataFrame  # its factors


def mapped_mixture(config: Config, layout: Layout) -> Mixture:
    """The main model alone, or with `validation.stack` the variants under their stacking weights."""
    weights = {MAIN: 1.0}
    if config.validation.stack:
        table = pd.read_csv(layout.validation / "comparison.csv", converters={"variant": str}, index_col="variant")
        weights = table["stacking_weight"][list(config.variants)].to_dict()
    return Mixture.of(weights, config.predict.draws)


def _apply(
    config: Config, layout: Layout, prepared: Prepared, adjust: Adjustments, variant: str, threads: int
) -> Applied:
    posterior = Posterior.load(layout.model / "posterior" if variant == MAIN else layout.variants / variant)
    predictor = Predictor.of_map(posterior, adjust, prepared, config.seed, threads)
    predictor = predictor.calibrated(prepared.survey, config.variants[variant], prepared.unvisited)
    features, extrapolated = predictor.mapped(prepared)
    if config.projection and config.projection.totals and not config.known_totals:
        features.offset[prepared.in_no_region] += np.log(NO_LAND)  # official totals are those of the regions
    if prepared.frame and prepared.grid:
        extrapolated |= prepared.frame.lacks(features.row, features.col, prepared.grid.width)
    factors = predictor.calibration.table(prepared.labels).assign(variant=variant)
    return Applied(features, predictor.recipe, extrapolated, posterior.draws.source, posterior.draws.growth, factors)


def _stacked(mixture: Mixture, applied: dict[str, Applied]) -> Applied:
    """A cell counts as extrapolated if it is so for any member."""
    features, recipe = mixture.stack({name: (one.features, one.recipe) for name, one in applied.items()})
    extrapolated = np.zeros(len(features.row), bool)
    for one in applied.values():
        extrapolated[: len(one.extrapolated)] |= one.extrapolated
    tables = {
        key: mixture.mix({name: getattr(one, key) for name, one in applied.items()}) for key in ("source", "growth")
    }
    factors = pd.concat([one.calibration for one in applied.values()])
    return Applied(features, recipe.with_short_effects(), extrapolated, **tables, calibration=factors)


def plan(config: Config, layout: Layout, threads: int = 1) -> None:
    made, calibration = planned(config, layout, mapped_mixture(config, layout), threads)
    write_plan(made, layout.plan)
    with atomic(layout.calibration) as scratch:
        write_csv(calibration, scratch)


def planned(config: Config, layout: Layout, mixture: Mixture, threads: int) -> tuple[Plan, pd.DataFrame]:
    """The plan of one variant or of a stack, and the table of its calibration."""
    prepared = Prepared.load(layout.prepared)
    adjust = adjustments(config, prepared)
    fitted = _stacked(
        mixture, {name: _apply(config, layout, prepared, adjust, name, threads) for name in mixture.chosen}
    )
    shares = Shares.load(layout.age_sex) if config.age_sex is not None else None
    gradients = Gradients.load(layout.age_sex / "tilts") if shares and (layout.age_sex / "tilts").is_dir() else None
    mapped = (fitted.features, fitted.recipe, fitted.extrapolated)
    has_households = "households" in prepared.survey.clusters
    made = arranged(
        config.name, prepared, *mapped, shares, gradients, by_group=has_households or bool(config.projection)
    )
    if has_households:
        made = _with_households(made, layout, prepared, adjust, fitted)
    coverage, growth, calibration = np.exp(fitted.source.sum(axis=0, dtype=float)), fitted.growth, fitted.calibration
    del fitted, mapped  # the plan has its own copy of the cells
    if config.projection:
        setup, people = Setup.read(config.projection, adjust), None
        if setup.totals and config.known_totals:  # official totals must be reached from the census, not from the model
            people = people_by_group(_with_known_totals(made, config, coverage))
        made = with_forecast(made, setup, growth, people)
    return _with_known_totals(made, config, coverage) if config.known_totals else made, calibration


def _with_households(made: Plan, layout: Layout, prepared: Prepared, adjust: Adjustments, fitted: Applied) -> Plan:
    """The rates of the plan's groups. Each draw's undercount and growth apply to them as they do to its people."""
    folder, clusters = layout.households / "rates", prepared.survey.clusters
    rates, pairs = Households.load(folder), load_array(folder / "pairs.npy")
    row = pd.MultiIndex.from_arrays(pairs.T).get_indexer(pd.MultiIndex.from_arrays(made.groups.T))
    assert row.min() >= 0, "a group of cells has no rate"
    by_group = {name: getattr(rates, name)[row] for name in ("per_person", "per_exposure", "place_people")}
    rates = replace(rates, exposure=in_stored_order(made, prepared.places[0], rates.exposure), **by_group)
    # All clusters in all draws would take gigabytes in a large survey.
    counted = adjust.counted(clusters.sample(min(len(clusters), 5000), random_state=0), fitted.source, fitted.growth)
    return replace(made, households=rates.grown(1 / counted.mean(axis=0)))


def _with_known_totals(made: Plan, config: Config, coverage: np.ndarray) -> Plan:
    """Beside a survey, `sources` describes the survey, and known totals are taken as true."""
    from peoplegrid.predict.totals.constrain import with_known_totals  # it needs geopandas, which is slow to import

    return with_known_totals(made, config, coverage if config.sources and not config.survey else None)
