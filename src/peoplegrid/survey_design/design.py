"""From a config to a sample."""

from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.load import GivenConfig, load_config
from peoplegrid.config.sources import sources
from peoplegrid.core.errors import InputError
from peoplegrid.query.inputs import refuse_to_overwrite
from peoplegrid.query.keywords import Names, Shapes, documented
from peoplegrid.query.options import parse_options
from peoplegrid.query.results import Place
from peoplegrid.survey_design.allocation import OTHER_STRATA, Allocation, allocate, size_from_exposure
from peoplegrid.survey_design.frame import read_frame
from peoplegrid.survey_design.knowledge import Knowledge
from peoplegrid.survey_design.options import DesignOptions
from peoplegrid.survey_design.rounds import Rounds
from peoplegrid.survey_design.sample import Sample, all_files, refuse_to_lose_counts
from peoplegrid.survey_design.targets import Targets
from peoplegrid.survey_design.widths import expected_widths


class DesignKeywords(TypedDict, total=False):
    frame: Shapes | None
    id: Names | None
    strata: str | None
    at_least: int
    reserves: int | None
    seed: int | None
    budget: float | None
    cost_per_cluster: float | str
    cost_per_person: float
    population: float | None
    zones: Shapes | None
    zone_id: Names | None
    aim: Names


@documented(DesignOptions)
def design(
    config: GivenConfig, clusters: int | None = None, *, output: Place | None = None, **options: Unpack[DesignKeywords]
) -> Sample:
    """Draw the clusters of a survey with their weights, and forecast the intervals that they will give.

    Args:
        config: A config, as for `run`. Its `survey` need not exist yet.
        output: A .gpkg to write, with the KML, the reserves and the forecast beside it.
    """
    asked, loaded = parse_options(DesignOptions, {"clusters": clusters, **options}), load_config(config)
    if output:
        inputs = [asked.frame, asked.zones, *(path for _, source in sources(loaded) for path in source.paths)]
        refuse_to_overwrite(all_files(Path(output)).values(), inputs)
        refuse_to_lose_counts(Path(output))
    sample = _draw(loaded, asked)
    if output:
        sample.write(Path(output))
    return sample


def _draw(config: Config, asked: DesignOptions) -> Sample:
    known = Knowledge.of(config, asked.population)
    if asked.cost_per_person and not known.knows_people:
        raise InputError("`cost_per_person` needs some idea of the people. Give a rough total as `population`.")
    frame, shapes = read_frame(asked, config.survey, known)
    units = known.units(shapes)
    cost = frame["cost"].to_numpy(float) + asked.cost_per_person * units.people
    targets = Targets.read(asked, config, known, units)
    size = units.people if known.results else size_from_exposure(units)
    allocation = allocate(units, size, cost, targets.aimed_zone(), targets.doubt)
    if asked.strata:
        strata = frame["stratum"].to_numpy() if "stratum" in frame else known.region_names(units, asked.strata)
        allocation = replace(allocation, stratum=pd.factorize(strata)[0], at_least=asked.at_least)
    else:
        strata = np.append(targets.ids, OTHER_STRATA)[allocation.stratum]
    rounds = Rounds.of(known.earlier, shapes) if known.earlier else None
    was_counted, was_missed = (rounds.was_counted, rounds.was_missed) if rounds else np.zeros((2, len(units)), bool)
    unrestricted, allocation = allocation, replace(allocation, share=allocation.share * ~was_missed)
    n = _sample_size(asked, allocation, cost)
    # Each round has random numbers of its own. With the same ones, it would tend to draw the same units.
    n_earlier = len(known.earlier.ids) if known.earlier else 0
    rng = np.random.default_rng([config.seed if asked.seed is None else asked.seed, n_earlier])
    drawn, probability = allocation.draw(n, rng), allocation.probabilities(n)
    is_free = ~np.isin(np.arange(len(units)), drawn)
    # Expected widths take smaller and larger samples from the start of this order.
    order = np.append(rng.permutation(drawn), allocation.reserves(n, is_free, allocation.sizes(n), rng))
    is_free &= ~was_counted
    reserves = allocation.reserves(n, is_free, allocation.reserve_sizes(n, is_free, asked.reserves), rng)

    weight = 1 / np.where(was_missed, unrestricted.probabilities(n), probability)
    # Clusters have the column `reserve` too, since a GIS drops what a layer lacks from a row that is pasted into it.
    table = frame[["id", "geometry"]].assign(weight=weight, stratum=strata, reserve=0)
    table.loc[reserves, "reserve"] = np.arange(1, len(reserves) + 1)
    if known.knows_people:
        table["expected"] = units.people.round()
    joined = joined_reserves = None
    if rounds and config.survey:
        table["counted_before"] = was_counted
        joined, added = rounds.joined(table, drawn, units, known.land, config.survey)
        joined_reserves = added.iloc[reserves].reset_index(drop=True)
    widths = expected_widths(known, units, targets, order, ~was_counted, n)
    costs = {size: allocation.probabilities(size) @ cost for size in widths["clusters"].unique()}
    return Sample(
        clusters=table.iloc[drawn].reset_index(drop=True),
        reserves=table.iloc[reserves].reset_index(drop=True),
        joined=joined,
        joined_reserves=joined_reserves,
        forecast=widths.assign(cost=widths["clusters"].map(costs)),
        probabilities=pd.Series(probability, frame["id"], name="probability"),
        cost=float(probability @ cost),
        basis="the fitted map" if known.results else "the exposure and covariates",
    )


def _sample_size(asked: DesignOptions, allocation: Allocation, cost: np.ndarray) -> int:
    n = allocation.affordable(cost, asked.budget) if asked.budget else int(asked.clusters or 0)
    if n > (most := np.count_nonzero(allocation.share)):
        raise InputError(f"The frame has only {most:,} units that can be drawn. Ask for fewer `clusters`.")
    if n < (fewest := allocation.fewest):
        raise InputError(
            f"To give each of {len(allocation.parts):,} strata its minimum of {asked.at_least:,} takes {fewest:,} "
            f"clusters, at an expected cost of {allocation.probabilities(fewest) @ cost:,.2f}. Raise `clusters` or "
            "`budget`, lower `at_least`, or choose larger `strata`."
        )
    if not n:
        raise InputError(f"The `budget` pays for no cluster: one is expected to cost {allocation.share @ cost:,.6g}.")
    return n
