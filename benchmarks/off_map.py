"""What people off the settlement map add to the cost of prediction, queries and the store, in Sumatra.

    python -m benchmarks.off_map FOLDER [--draws N]

The simulated survey is mapped as it is, and again with some more clusters on unsettled land. The fits are kept in
FOLDER for the next time.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

import peoplegrid
from benchmarks.common import DATA, command_line, opened, written
from benchmarks.steps import apart, assemble_step, fit_step, plan_step, prepare_step, tiles_step
from benchmarks.zones import clinics, timed
from peoplegrid.geo.coverage import cover
from peoplegrid.runner.resources import megabytes

SUMATRA = DATA / "sumatra"
SURVEY = SUMATRA / "simulated_clusters.gpkg"
ADDED, SIDE = 60, 3  # clusters on unsettled land, and their side in cells


def with_unsettled_clusters(store, path):
    """Write the survey with more clusters, on land near settlement. A third of them hold people."""
    rng, grid, survey = np.random.default_rng(0), store.grid, gpd.read_file(SURVEY)
    near = rng.integers(store.n_settled, size=20 * ADDED)
    row, col = (axis[near] + rng.integers(-30, 30, len(near)) for axis in (store.cells.row, store.cells.col))
    shapes = shapely.box(*grid.centre(row + SIDE, col), *grid.centre(row, col + SIDE))
    is_bare = np.diff(store.locate(cover(grid, shapes), len(shapes)).first) == 0
    count = rng.poisson(rng.lognormal(3, 0.7, ADDED)) * (rng.random(ADDED) < 1 / 3)
    added = gpd.GeoDataFrame({"population": count}, geometry=shapes[is_bare][:ADDED], crs=grid.crs).to_crs(survey.crs)
    both = pd.concat(
        [survey[["population", "geometry"]], added[~added.intersects(survey.union_all())]], ignore_index=True
    )
    both.assign(id=both.index).to_file(path)
    return path


def costs(folder, survey, draws):
    """CPU seconds and megabytes by name, and the results."""
    buildings = str(SUMATRA / "buildings.tif")
    content = {
        "name": "sumatra",
        "survey": {"path": str(survey)},
        "exposure": {"path": buildings},
        "covariates": {"buildings": {"path": buildings, "log": True}},
        "model": {"sampler": {"chains": 2}},
        "predict": {"draws": draws},
    }
    path = written(folder, content)
    layout = opened(path)[1]
    for step in () if layout.model.exists() else (prepare_step, fit_step):
        apart(step, path)
    steps = (plan_step, tiles_step, assemble_step)
    found = {step.__name__.removesuffix("_step"): apart(step, path)[1] for step in steps}
    found["prediction in all"] = sum(found.values())
    results, zones = peoplegrid.open(layout.root), gpd.read_file(SUMATRA / "subdistricts.gpkg")
    points = clinics(results, 5000)
    queries = {
        f"{len(zones):,} zones": lambda: results.aggregate(zones),
        "the total": results.total,
        "5,000 buffers of 500 m": lambda: results.aggregate(points, buffer=500),
        "500 buffers of 5 km": lambda: results.aggregate(points[:500], buffer=5000),
    }
    found |= {name: min(timed(query)[0][1] for _ in range(2)) for name, query in queries.items()}
    return found | {"store, MB": megabytes(layout.store), "rasters, MB": megabytes(layout.rasters)}, results


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--draws", type=int, default=1000)
    args = parser.parse_args()
    folder = args.folder.resolve()
    plain, results = costs(folder / "settled", SURVEY, args.draws)
    survey = with_unsettled_clusters(results.store, folder / "survey.gpkg")
    off_map, results = costs(folder / "off_map", survey, args.draws)
    store = results.store
    print(f"{store.n_settled:,} settled cells, {len(store.squares.key):,} squares of side {store.unsettled.side}\n")
    print("| CPU seconds | without | with people off the map | ratio |\n|---|--:|--:|--:|")
    for name, cost in plain.items():
        print(f"| {name} | {cost:.2f} | {off_map[name]:.2f} | {off_map[name] / cost:.2f} |")


if __name__ == "__main__":
    main()
