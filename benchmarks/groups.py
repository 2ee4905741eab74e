"""The size, time and memory of a small map that has many regions and settlement types.

    python -m benchmarks.groups FOLDER

4,010 settled cells lie in 1,716 regions, each of which has one or two of 30 settlement types.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from benchmarks.common import command_line, opened, written
from benchmarks.steps import apart, assemble_step, fit_step, plan_step, prepare_step, tiles_step

ROWS, COLS, SIDE, TYPES, CELLS, CLUSTERS, CRS = 39, 44, 3, 30, 4010, 400, 32631
WEST, NORTH = 500_000, 1_000_000


def generated(folder):
    folder.mkdir(parents=True, exist_ok=True)
    rng, shape = np.random.default_rng(0), (ROWS * SIDE, COLS * SIDE)
    row, col = np.indices(shape)
    region = row // SIDE * COLS + col // SIDE
    kind = (rng.integers(TYPES, size=ROWS * COLS)[region] + (rng.random(shape) < 0.1)) % TYPES + 1
    buildings = np.zeros(shape)
    first_in_each = (row % SIDE == 0) & (col % SIDE == 0)
    buildings.flat[np.argsort(rng.random(shape) - first_in_each, axis=None)[:CELLS]] = rng.integers(5, 60, CELLS)
    for name, values in (("buildings", buildings), ("types", kind)):
        transform = Affine(100, 0, WEST, 0, -100, NORTH)
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", *shape[::-1], 1, CRS, transform, "int16") as raster:
            raster.write(values.astype(np.int16), 1)
    top, left = np.divmod(np.arange(ROWS * COLS), COLS)
    west, north = WEST + 100 * SIDE * left, NORTH - 100 * SIDE * top
    boxes = shapely.box(west, north - 100 * SIDE, west + 100 * SIDE, north)
    regions = gpd.GeoDataFrame({"id": np.arange(len(boxes)), "province": top // 8}, geometry=boxes, crs=CRS)
    regions.to_file(folder / "regions.gpkg")
    people = buildings * np.exp(rng.normal(1.5, 0.3, TYPES + 1)[kind] + rng.normal(0, 0.4, shape))
    survey = regions.assign(population=rng.poisson(np.bincount(region.ravel(), people.ravel())))
    survey.sample(CLUSTERS, random_state=rng).to_file(folder / "survey.gpkg")
    content = {
        "survey": {"path": "survey.gpkg"},
        "exposure": {"path": "buildings.tif"},
        "settlement": {"path": "types.tif"},
        "regions": {"path": "regions.gpkg", "levels": ["province", "id"]},
        "model": {"method": "approximate"},
    }
    return written(folder, content)


def main():
    from peoplegrid.predict.store import Store
    from peoplegrid.runner.resources import megabytes

    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    path = generated(parser.parse_args().folder.resolve())
    for step in (prepare_step, fit_step, plan_step, tiles_step, assemble_step):
        _, cpu, peak = apart(step, path)
        print(f"{step.__name__.removesuffix('_step')}: {cpu:.1f} CPU seconds, {peak:,.0f} MB")
    layout = opened(path)[1]
    store = Store(layout.store)
    groups, whole, recipe = len(store.recipe.group_level), megabytes(layout.store), megabytes(layout.store / "recipe")
    by_group = sum(table.nbytes for name, table in store.recipe.arrays().items() if name.startswith("group_")) / 1e6
    print(f"model/: {megabytes(layout.model):.0f} MB. The store: {whole:.0f} MB, of which")
    print(f"  {groups:,} occupied groups of {ROWS * COLS * TYPES:,}: {by_group:.0f} MB")
    print(f"  noise, effects by type and fitted nodes: {recipe - by_group:.0f} MB")
    print(f"  all else: {1e6 * (whole - recipe) / store.n_settled:.0f} bytes a cell")


if __name__ == "__main__":
    main()
