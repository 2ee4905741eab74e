"""The approximate fit beside Stan's sampler and beside R's mgcv::bam, in seconds of CPU time.

    python -m benchmarks.approximate FOLDER [--only sampler bam] [--cases germany ...]

`bam` needs Rscript with mgcv on the PATH. Inputs are prepared and programs compiled before anything is timed.
"""

import os
import subprocess
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

from benchmarks.accuracy import scores
from benchmarks.censuses import CENSUSES, census_config, truth, units
from benchmarks.common import CORES, command_line, opened, plain_island, written
from peoplegrid.demo.recipe import Island
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import under
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.model.stan.toolchain import executable
from peoplegrid.predict.predictor import Predictor
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare


def cpu_seconds():
    """Of this process and of Stan's."""
    return sum(os.times()[:4])


def of_census(folder, name, level, clusters=None):
    content = census_config(name, 1, folder)
    if clusters is not None:
        folder.mkdir(parents=True, exist_ok=True)
        clusters[["population", "geometry"]].reset_index(drop=True).to_file(folder / "clusters.gpkg")
        content["survey"] = {"path": "clusters.gpkg"}
    return content, truth(name)[level]


def germany(folder):
    return of_census(folder, "germany", "district")


def germany_2000(folder):
    blocks = gpd.read_file(CENSUSES["germany"].path("surveys.gpkg")).drop_duplicates("geometry")
    return of_census(folder, "germany", "district", blocks[:2000])


def half_of_sri_lanka(folder):
    return of_census(folder, "sri_lanka", "dsd", units("sri_lanka").sample(frac=0.5, random_state=1))


def island_2000(folder):
    """It has vacant land and people off the map."""
    content = plain_island(folder, Island(size=1200, clusters=2000))
    return content, gpd.read_file(folder / "inputs" / "wards.gpkg")[["district", "geometry"]].dissolve("district")


CASES = {
    "sampler": (germany_2000, island_2000, half_of_sri_lanka),
    "bam": (germany, half_of_sri_lanka),
}


class Case:
    def __init__(self, make, folder):
        content, self.zones = make(folder)
        self.folder, (self.config, layout) = folder, opened(written(folder, content))
        if not layout.prepared.exists():
            prepare(self.config, layout, CORES)
        self.prepared = Prepared.load(layout.prepared)
        self.selection = self.cells_of(self.zones)
        for program in self.config.model.programs:
            executable(program)

    def cells_of(self, zones):
        cells, grid = self.prepared.cells, self.prepared.grid
        runs = cover(grid, zones.to_crs(grid.crs).make_valid().to_numpy())
        run, cell = under(runs, cells.row.astype(np.int64) * grid.width + cells.col, grid.width)
        return Selection.by_owner(runs.owner[run], cell, runs.share[run], len(zones))

    def fitted(self, method):
        """The seconds of the fit, those with the zones, and draws of the people in each zone's settled cells."""
        prepared, model, started = self.prepared, self.config.model.model_copy(update={"method": method}), cpu_seconds()
        spec = specify(self.config, model, prepared, prepared.survey)
        posterior, fit_seconds = fit_model(spec, 1, 1000, 1).posterior, cpu_seconds() - started
        predictor = Predictor.of_map(posterior, spec.training.adjust, prepared, 1)
        predictor = predictor.calibrated(prepared.survey, model)
        expected = draw_sums(predictor.features(prepared.cells), predictor.recipe, self.selection)
        people = np.random.default_rng(1).poisson(expected)
        return fit_seconds, cpu_seconds() - started, people

    def scored(self, mean, lower, upper):
        row = scores("zone", self.zones.population.to_numpy(), mean, lower, upper)
        return ", ".join(f"{name[5:]} {value:.3f}" for name, value in row.items())


def sampler(case):
    (slow, _, sampled), (fast, _, approximate) = case.fitted("sample"), case.fitted("approximate")
    gap = np.abs(approximate.mean(axis=1) - sampled.mean(axis=1)) / sampled.std(axis=1)
    widths = [np.diff(np.quantile(draws, [0.025, 0.975], axis=1), axis=0)[0] for draws in (sampled, approximate)]
    low, median, high = np.quantile(widths[1] / widths[0], [0.025, 0.5, 0.975])
    print(f"  sampled in {slow:.1f} s, approximated in {fast:.1f} s: {slow / fast:.0f}×")
    print(f"  means differ by {gap.mean():.2f} sd on average, and {gap.max():.2f} at most, over {len(gap)} zones")
    print(f"  widths are {median:.2f} times the sampler's; 95% of zones {low:.2f} to {high:.2f}", flush=True)


def table(cells, weight, owner, n_layers):
    """Exposure summed, and layers and places averaged, by owner."""
    values = {f"layer{j}": cells.covariates[:, j] for j in range(n_layers)}
    values |= {"layer_exposure": np.log(cells.exposure), "x": cells.col, "y": cells.row}
    mass = weight * cells.exposure
    sums = pd.DataFrame(values).mul(mass, axis=0).assign(exposure=mass).groupby(owner).sum()
    means = sums.div(sums.exposure, axis=0).assign(exposure=sums.exposure)
    return means.assign(region=pd.Series(cells.region).groupby(owner).first())


def bam(case):
    """bam predicts every cell, as peoplegrid does, and then squares of a cluster's size, which is far less work."""
    prepared, selection, n_layers = case.prepared, case.selection, len(case.prepared.labels.covariates)
    pieces, cells = prepared.survey.pieces, prepared.cells.take(selection.cell)
    clusters = table(pieces, pieces.share, pieces.cluster, n_layers).assign(count=prepared.survey.clusters["count"])
    clusters.to_csv(case.folder / "clusters.csv")
    per_cluster = np.median(np.bincount(pieces.cluster, pieces.share))
    for name, side in (("cells", 1), ("squares", round(np.sqrt(per_cluster)))):
        owner = pd.MultiIndex.from_arrays([selection.owner, cells.row // side, cells.col // side]).factorize()[0]
        zone = pd.Series(selection.owner + 1).groupby(owner).first()
        places = table(cells, selection.weight, owner, n_layers).assign(zone=zone, per_area=per_cluster / side**2)
        places[places.exposure > 0].to_csv(case.folder / f"{name}.csv")
    case.fitted("approximate")  # loads the compiled kernel
    fit_seconds, seconds, people = case.fitted("approximate")
    figures = case.scored(people.mean(axis=1), *np.quantile(people, [0.025, 0.975], axis=1))
    print(f"  peoplegrid: {seconds:.1f} s, of which the fit {fit_seconds:.1f}; {figures}")
    for name in ("cells", "squares"):
        subprocess.run(["Rscript", Path(__file__).with_name("bam.R"), case.folder, name], check=True)
        found = pd.read_csv(case.folder / "bam.csv")
        figures = case.scored(*(found[column].to_numpy() for column in ("mean", "lower", "upper")))
        ratio = found.seconds[0] / seconds
        print(
            f"  bam by {name}: {found.seconds[0]:.1f} s ({ratio:.1f}×), of which the fit {found.fit[0]:.1f}; {figures}"
        )


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cases", nargs="+")
    args = parser.parse_args()
    for measure in (sampler, bam):
        for make in CASES[measure.__name__] if measure.__name__ in args.only else ():
            if not args.cases or make.__name__ in args.cases:
                print(f"{make.__name__}, beside {measure.__name__}", flush=True)
                measure(Case(make, args.folder.resolve() / make.__name__))


if __name__ == "__main__":
    main()
