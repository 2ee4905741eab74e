"""From a config to a sample."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.load import load_config
from peoplegrid.config.sources import sources
from peoplegrid.core.errors import InputError
from peoplegrid.query.inputs import refuse_to_overwrite
from peoplegrid.query.options import split_options
from peoplegrid.query.results import Place
from peoplegrid.survey_design.allocation import Allocation, allocate, size_from_exposure
from peoplegrid.survey_design.forecast import forecast_table
from peoplegrid.survey_design.frame import read_frame
from peoplegrid.survey_design.known import Known
from peoplegrid.survey_design.options import Options
from peoplegrid.survey_design.rounds import Rounds
from peoplegrid.survey_design.sample import Sample, all_files, refuse_to_lose_counts
from peoplegrid.survey_design.targets import Targets


def design(config_file: Place, output: Place | None = None, **options: Any) -> Sample:
    asked, reading = split_options(Options, options)
    if reading.model_fields_set:
        raise InputError("Say how to read `frame` or `zones` in that option, as in {path: FILE, layer: NAME}.")
    config = load_config(Path(config_file))
    if output:
        inputs = [asked.frame, asked.zones, *(path for _, source in sources(config) for path in source.paths)]
        refuse_to_overwrite(all_files(Path(output)).values(), inputs)
        refuse_to_lose_counts(Path(output))
    sample = _draw(config, asked)
    if output:
        sample.write(Path(output))
    return sample


def _draw(config: Config, asked: Options) -> Sample:
    known = Known.of(config, asked.population)
    if asked.cost_per_person and not known.knows_people:
        raise InputError("`cost_per_person` needs some idea of the people. Give a rough total as `population`.")
    frame, shapes = read_frame(asked, known)
    units = known.units(shapes)
    cost = frame["cost"].to_numpy(float) + asked.cost_per_person * units.people
    targets = Targets.read(asked, config, known, units)
    size = units.people if known.results else size_from_exposure(units)
    allocation = allocate(units, size, cost, targets.aimed_zone(), targets.doubt)
    if asked.strata:
        strata = frame["stratum"].to_numpy() if "stratum" in frame else known.region_names(units, asked.strata)
        allocation = replace(allocation, stratum=pd.factorize(strata)[0], at_least=asked.at_least)
    else:  # UNSETTLED and ELSEWHERE count from the end
        strata = np.append(targets.ids, ["unsettled", "settled"])[allocation.stratum]
    n = _sample_size(asked, allocation, cost)
    # Each round has random numbers of its own. With the same ones, it would tend to draw the same units.
    n_earlier = len(known.earlier.ids) if known.earlier else 0
    rng = np.random.default_rng([config.seed if asked.seed is None else asked.seed, n_earlier])
    drawn, probability = allocation.draw(n, rng), allocation.probabilities(n)
    is_free = ~np.isin(np.arange(len(units)), drawn)
    # The forecast takes smaller and larger samples from the start of this order.
    order = np.append(rng.permutation(drawn), allocation.reserves(n, is_free, allocation.sizes(n), rng))
    reserves = allocation.reserves(n, is_free, allocation.reserve_sizes(n, is_free, asked.reserves), rng)

    table = frame[["id", "geometry"]].assign(weight=1 / probability, stratum=strata)
    if known.knows_people:
        table["expected"] = units.people.round()
    joined, is_new = None, np.ones(len(units), bool)
    if known.earlier and config.survey:
        rounds = Rounds.of(known.earlier, shapes)
        table["counted_before"], is_new = rounds.was_counted, ~rounds.was_counted
        joined = rounds.joined(table, drawn, units, known.land, config.survey)
    forecast = forecast_table(known, units, targets, order, is_new, n)
    costs = {size: allocation.probabilities(size) @ cost for size in forecast["clusters"].unique()}
    return Sample(
        clusters=table.iloc[drawn].reset_index(drop=True),
        reserves=table.iloc[reserves].reset_index(drop=True).assign(reserve=np.arange(1, len(reserves) + 1)),
        joined=joined,
        forecast=forecast.assign(cost=forecast["clusters"].map(costs)),
        probabilities=pd.Series(probability, frame["id"], name="probability"),
        cost=float(probability @ cost),
        basis="the fitted map" if known.results else "the exposure and covariates",
    )


def _sample_size(asked: Options, allocation: Allocation, cost: np.ndarray) -> int:
    n = allocation.affordable(cost, asked.budget) if asked.budget else int(asked.clusters or 0)
    if n > len(cost):
        raise InputError(f"The frame has only {len(cost):,} units on the map. Ask for fewer `clusters`.")
    if n < (fewest := allocation.fewest):
        raise InputError(
            f"To give each of {len(allocation.parts):,} strata its minimum of {asked.at_least:,} takes {fewest:,} "
            f"clusters, at an expected cost of {allocation.probabilities(fewest) @ cost:,.2f}. Raise `clusters` or "
            "`budget`, lower `at_least`, or choose larger `strata`."
        )
    if not n:
        raise InputError(f"The `budget` pays for no cluster: one is expected to cost {allocation.share @ cost:,.6g}.")
    return n
