"""Designed surveys beside simple random ones, with counts read from the censuses.

    python -m benchmarks.design FOLDER [--only germany ... rounds chances] [--repeats 10]

Each census is prepared once, with its whole frame as the survey. A trial fits the clusters that were drawn by the
approximate method, and sums the zones without writing rasters. Trials are kept in FOLDER. The scores are those of
benchmarks.accuracy, as means over the repeats.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks import censuses
from benchmarks.accuracy import scores
from benchmarks.censuses import census_config, truth
from benchmarks.common import command_line, opened, written
from peoplegrid.core.errors import FitError
from peoplegrid.core.files import read_json, write_json
from peoplegrid.draws.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.predict.predictor import Predictor
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare
from peoplegrid.survey_design.allocation import allocate, size_from_exposure
from peoplegrid.survey_design.knowledge import Earlier
from peoplegrid.survey_design.rounds import Rounds
from peoplegrid.survey_design.targets import Targets, members_of, zone_noise
from peoplegrid.survey_design.units import Land, Units
from peoplegrid.survey_design.widths import fitted_field_sd, relative_variances

# The zones that are scored, and the clusters of a random survey.
CASES = {
    "germany": ("district", 1000),
    "buenos_aires": ("barrio", 300),
    "providence": ("tract", 400),
    "sri_lanka": ("dsd", 500),
}
DRAWS = 400
SECOND = 100  # clusters in a second round


class Case:
    def __init__(self, name, folder):
        level, self.n = CASES[name]
        self.folder, self.zones = folder, truth(name)[level]
        content = census_config(name, 1, folder) | {
            "survey": {"path": "frame.gpkg"},
            "model": {"method": "approximate"},
        }
        self.config, layout = opened(written(folder, content))
        if not layout.prepared.exists():
            areas = censuses.frame(name)[["population", "geometry"]]
            areas.assign(id=np.arange(len(areas))).to_file(folder / "frame.gpkg")
            prepare(self.config, layout)
        self.prepared = Prepared.load(layout.prepared)
        cells, grid, labels = self.prepared.cells, self.prepared.grid, self.prepared.labels
        groups = [cells.type, *(labels.codes(depth + 1)[cells.region] for depth in range(len(labels.levels)))]
        keys, covariates = (
            cells.row.astype(np.int64) * grid.width + cells.col,
            cells.covariates[:, : len(labels.covariates)],
        )
        self.land = Land(grid, self.prepared.mapped, keys, cells.exposure, covariates, np.column_stack(groups))
        frame = gpd.read_file(folder / "frame.gpkg").iloc[self.prepared.survey.clusters.id.astype(int)]
        self.shapes, self.outlines = (table.to_crs(grid.crs).make_valid().to_numpy() for table in (frame, self.zones))
        self.units, self.people = Units.of(self.shapes, self.land), frame.population.to_numpy()
        self.zone_cells, n_units = self.land.select(self.outlines), len(frame)
        self.allocation = allocate(
            self.units, size_from_exposure(self.units), np.ones(n_units), np.full(n_units, -1), []
        )

    def fitted(self, chosen, **columns):
        """The predictor, and draws of the people in each zone's settled cells."""
        survey = self.prepared.survey.subset(chosen)
        survey = replace(survey, clusters=survey.clusters.assign(**columns), unsettled=None)
        prepared, model = replace(self.prepared, survey=survey, unsettled=None), self.config.model
        spec = specify(self.config, model, prepared, survey)
        try:
            posterior = fit_model(spec, 1, DRAWS, 1).posterior
        except FitError:
            print("  the approximate fit was refused, so this survey is sampled", flush=True)
            spec = specify(self.config, model.model_copy(update={"method": "sample"}), prepared, survey)
            posterior = fit_model(spec, 1, DRAWS, 1).posterior
        predictor = Predictor.of_map(posterior, spec.training.adjust, prepared, 1)
        predictor = predictor.calibrated(survey, model)
        expected = draw_sums(predictor.features(prepared.cells), predictor.recipe, self.zone_cells)
        return predictor, np.random.default_rng(1).poisson(expected)

    def random(self, n, rng):
        return rng.choice(len(self.units), n, replace=False)

    def trial(self, kind, n, repeat):
        rng, columns = np.random.default_rng([repeat, n]), {}
        chosen = self.random(n, rng) if kind == "random" else self.allocation.draw(n, rng)
        if kind != "random":
            columns = {
                "weight": 1 / self.allocation.probabilities(n)[chosen],
                "stratum": self.allocation.stratum[chosen],
            }
        draws, people = self.fitted(chosen, **columns)[1], self.zones.population.to_numpy()
        row = scores("zone", people, draws.mean(axis=1), *np.quantile(draws, [0.025, 0.975], axis=1))
        return row | {"bias": draws.mean(axis=1).sum() / people.sum() - 1, "people": float(self.people[chosen].sum())}

    def kept(self, name, make, *arguments):
        path = self.folder / "trials" / ("_".join(map(str, [name, *arguments])) + ".json")
        if not path.exists():
            write_json(path, make(*arguments))
        return read_json(path)


def first_round(case, repeats):
    """Designs with the random survey's clusters, with half of them, and with its people."""
    people = case.n * case.people.mean()
    same_people = case.allocation.affordable(case.people, people)
    sizes = [case.n, case.n // 2, *([same_people] if same_people < 0.95 * case.n else [])]
    for kind, n in [("random", case.n), *(("designed", n) for n in sizes)]:
        rows = pd.DataFrame([case.kept("first", case.trial, kind, n, repeat) for repeat in range(repeats)])
        figures = (f"{name.removeprefix('zone ')} {rows[name].mean():.3f} ± {rows[name].sem():.3f}" for name in rows)
        print(f"  {kind} {n}: {', '.join(figures)}; median error {rows['zone error'].median():.3f}", flush=True)


def second_round(case, repeat):
    """After a designed first round, a round aimed at three districts chosen at random, and a random round."""
    rng, cells, n_units = np.random.default_rng([repeat, 2]), case.prepared.cells, len(case.units)
    first = case.allocation.draw(case.n // 2, rng)
    weight = 1 / case.allocation.probabilities(len(first))[first]
    predictor, draws = case.fitted(first, weight=weight)
    features, before = predictor.features(cells), widths(draws)
    mean = draw_sums_and_moments(features, predictor.recipe, Selection.consecutive(np.array([0, len(cells.row)])))[1]
    mapped = case.units.with_map(case.land.select(case.shapes), mean[:, 0], features)

    is_aimed = np.isin(np.arange(len(before)), rng.choice(len(before), 3, replace=False))
    members = members_of(case.outlines, mapped, case.land.grid)
    noise = zone_noise(features, predictor.recipe, case.zone_cells)
    targets = Targets(case.zones.index.to_numpy(), is_aimed, members, draws.mean(axis=1), before, noise)
    aimed = allocate(mapped, mapped.people, np.ones(n_units), targets.aimed_zone(), targets.doubt)
    rows = gpd.GeoDataFrame({"id": first.astype(str)}, geometry=case.shapes[first], crs=case.land.grid.crs)
    as_drawn = pd.DataFrame({"id": rows.id, "stratum": "all", "weight": weight, "is_reserve": False})
    earlier = Earlier(rows, as_drawn, case.shapes[first], case.people[first], mapped.exposure[first])
    rounds = Rounds.of(earlier, case.shapes)
    field_sd = fitted_field_sd(predictor.recipe, max(case.land.grid.shape))
    found = {"before": before[is_aimed].tolist(), "truth": case.zones.population[is_aimed].tolist()}
    for kind, drawn, probability, stratum in (
        ("aimed", aimed.draw(SECOND, rng), aimed.probabilities(SECOND), aimed.stratum),
        ("random", case.random(SECOND, rng), np.full(n_units, SECOND / n_units), np.zeros(n_units)),
    ):
        columns = {"id": np.arange(n_units).astype(str), "weight": 1 / probability, "stratum": stratum, "reserve": 0}
        frame = gpd.GeoDataFrame(columns, geometry=case.shapes, crs=rows.crs)
        joined = rounds.joined(frame, drawn, mapped, case.land, case.config.survey)[0]
        both = joined.id.to_numpy(int)
        sizes = np.array([len(first), len(both)])
        variance = relative_variances(
            mapped, replace(targets, is_aimed=is_aimed & (kind == "aimed")), both, sizes, field_sd
        )
        after = case.fitted(both, weight=joined.weight, stratum=joined.stratum)[1][is_aimed]
        forecast = before * np.sqrt(variance[:, 1] / variance[:, 0])
        found |= {kind: widths(after).tolist(), f"{kind} forecast": forecast[is_aimed].tolist()}
        found[f"{kind} covers"] = (np.abs(np.mean(found["truth"] > after.T, axis=0) - 0.5) <= 0.475).tolist()
    return found


def widths(draws):
    return np.diff(np.quantile(draws, [0.025, 0.975], axis=1), axis=0)[0]


def second_rounds(case, repeats):
    table = pd.concat(pd.DataFrame(case.kept("second", partial(second_round, case), r)) for r in range(repeats))
    for kind in ("aimed", "random"):
        ratio = table[f"{kind} forecast"] / table[kind]
        print(
            f"  {kind} {SECOND}: intervals narrow by {1 - (table[kind] / table.before).mean():.1%} and cover "
            f"{table[f'{kind} covers'].mean():.0%}; forecast ÷ resulting width has the median {ratio.median():.2f}, "
            f"and is within 20% for {ratio.between(0.8, 1.2).mean():.0%} of {len(ratio)} districts"
        )


def chances(case, repeats):
    """How often each unit is drawn, in standard errors from its stated probability."""
    n_draws, rng, probability = 50 * repeats, np.random.default_rng(1), case.allocation.probabilities(case.n)
    drawn = np.concatenate([case.allocation.draw(case.n, rng) for _ in range(n_draws)])
    expected = n_draws * probability
    z = (np.bincount(drawn, minlength=len(expected)) - expected) / np.sqrt(expected * (1 - probability))
    print(f"  {n_draws} draws of {len(z):,} units: the sd of z is {z.std():.2f}, and its largest {np.abs(z).max():.1f}")


OTHERS = {"rounds": (second_rounds, "germany"), "chances": (chances, "buenos_aires")}


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*CASES, *OTHERS], default=[*CASES, *OTHERS])
    parser.add_argument("--repeats", type=int, default=10)
    args = parser.parse_args()
    for name in args.only:
        print(name, flush=True)
        measure, census = OTHERS.get(name, (first_round, name))
        measure(Case(census, args.folder.resolve() / census), args.repeats)


if __name__ == "__main__":
    main()
