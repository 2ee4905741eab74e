"""Zones crossed with or weighted by a raster, beside exactextract's weighted sum; and catchments by travel time.

    python -m benchmarks.planning RESULTS FOLDER [--only rasters travel accessmod] [--share 1 0.1] [--repeats N]

RESULTS is the Sumatra results folder that benchmarks/predict.py makes. The rasters are generated in FOLDER, on its
grid. A share of 0.1 takes a window of a tenth of the grid, with a tenth of the zones or of the clinics.
To time another checkout, put its src/ in PYTHONPATH, and name results that it made.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from exactextract import exact_extract
from rasterio.features import rasterize
from scipy import ndimage

import peoplegrid
from benchmarks.common import DATA, command_line
from benchmarks.zones import clinics, command, report, timed
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.travel import travel_times

BREAKS = [0.2, 0.4, 0.6, 0.8]


def landscape(shape, cells, seed):
    """Values that are uniform from 0 to 1, and vary smoothly over so many cells."""
    coarse = np.random.default_rng(seed).random((shape[0] // cells + 2, shape[1] // cells + 2), np.float32)
    values = ndimage.zoom(coarse, cells, order=1)[: shape[0], : shape[1]] if cells > 1 else coarse[:-2, :-2]
    ranks = np.linspace(0, 1, 101)
    return np.interp(values, np.quantile(values[::7, ::7], ranks), ranks).astype(np.float32)


def written(path, grid, make):
    if not path.exists():
        profile = {"count": 1, "dtype": "float32", "nodata": np.nan, "tiled": True, "compress": "deflate", "zlevel": 1}
        with rasterio.open(
            path, "w", "GTiff", grid.width, grid.height, crs=grid.crs, transform=grid.transform, **profile
        ) as file:
            file.write(make(), 1)
    return str(path)


def part_of(results, share):
    """A window with this share of the grid's cells, around the median settled cell."""
    grid, cells = results.store.grid, results.store.cells
    height, width = (int(size * share**0.5) for size in grid.shape)
    top = int(np.clip(np.median(cells.row) - height / 2, 0, grid.height - height))
    return grid.window(top, int(np.clip(np.median(cells.col) - width / 2, 0, grid.width - width)), height, width)


def rasters(results, folder, share, repeats):
    grid, window = results.store.grid, shapely.box(*part_of(results, share).bounds)
    zones = gpd.read_file(DATA / "sumatra" / "subdistricts.gpkg")[["geometry"]]
    zones = zones.iloc[
        np.argsort(shapely.distance(zones.geometry.to_numpy(), window.centroid))[: round(share * len(zones))]
    ].sort_index()
    mean = str(results.rasters["mean"])
    for name, cells in (("smooth over 5 km", 54), ("random in each cell", 1)):
        path = written(folder / f"values_{cells}.tif", grid, lambda cells=cells: landscape(grid.shape, cells, 0))
        results.aggregate(zones[:1], by=path, breaks=BREAKS, weight=path)  # loads the compiled kernels
        ways = {
            "by five classes": lambda path=path: results.aggregate(zones, by=path, breaks=BREAKS),
            "weighted": lambda path=path: results.aggregate(zones, weight=path),
        }
        for way in ("feature-sequential", "raster-sequential"):
            ways[way] = lambda path=path, way=way: exact_extract(
                mean, zones, "weighted_sum", weights=path, output="pandas", strategy=way
            )
        runs = {way: [timed(work) for _ in range(repeats)] for way, work in ways.items()}
        seconds = {way: np.median([run[0] for run in own], axis=0) for way, own in runs.items()}
        theirs = min((seconds["feature-sequential"], seconds["raster-sequential"]), key=lambda pair: pair[0])
        sums = runs["raster-sequential"][0][1]["weighted_sum"].to_numpy()
        gap = np.abs(runs["weighted"][0][1]["mean"].to_numpy() / np.maximum(sums, 1e-9) - 1)[sums > 1].max()
        report(f"{len(zones):,} zones, {name}: exactextract", theirs, f"means differ by at most {gap:.0e}")
        for way in ("by five classes", "weighted"):
            report(way, seconds[way], "{:.2f}× its time, {:.2f}× its CPU".format(*seconds[way] / theirs))
    zones.to_file(file := folder / "zones.gpkg")
    for options in (["--by", path, "--breaks", *BREAKS], ["--weight", path]):
        seconds, peak = command("zones", results.layout.root, file, *options, "-o", folder / "answer.csv")
        report(f"the command with {options[0]}", seconds, f"peak {peak:,.0f} MB")


def friction(grid):
    """Walking at 2 to 5 km/h, lakes, and winding roads. The sea is what lies outside the subdistricts."""
    ground = landscape(grid.shape, 10, 1)
    pace = np.where(ground < 0.02, np.nan, 0.06 / (2 + 3 * ground))
    pace[np.abs(landscape(grid.shape, 150, 2) - 0.5) < 0.01] = 0.06 / 50
    land = gpd.read_file(DATA / "sumatra" / "subdistricts.gpkg").geometry
    return np.where(rasterize(land, grid.shape, transform=grid.transform, all_touched=True), pace, np.nan)


def travel(results, folder, share, repeats):
    grid = part_of(results, share)
    path = written(folder / f"friction_{share}.tif", grid, lambda: friction(grid))
    points = clinics(results, 20_000).clip(grid.bounds).sort_index()[: round(1000 * share)]
    points.get_coordinates().to_csv(file := folder / "clinics.csv", index=False)
    asked = ["zones", results.layout.root, file, "--nearest", "--friction", path, "-o", folder / "answer.csv"]
    seconds, peaks = zip(*(command(*asked) for _ in range(repeats)), strict=True)
    gap = pd.read_csv(folder / "answer.csv")["mean"].sum() / results.total()["mean"][0] - 1
    what = f"{len(points):,} catchments on {grid.height * grid.width / 1e6:.1f} million cells, by the command"
    report(
        what,
        np.median(seconds, axis=0),
        f"peak {max(peaks):,.0f} MB; rows miss the total by {gap:.0e}",
    )


def accessmod():
    """AccessMod's minutes between facilities allow for slope, which peoplegrid does not."""
    folder = DATA / "malawi_travel"
    facilities, speeds = pd.read_csv(folder / "facilities.csv", index_col="cat"), pd.read_csv(folder / "speeds.csv")
    with rasterio.open(folder / "landcover.tif") as file:
        grid = Grid(file.crs.to_wkt(), file.bounds.left, file.bounds.top, *file.res, *file.shape)
        pace = 0.06 / speeds.set_index("class")["speed"].reindex(file.read(1).ravel()).to_numpy().reshape(grid.shape)
    row, col = np.floor(grid.position(facilities.x, facilities.y)).astype(int)
    ours = np.array([travel_times(pace, grid, row[[i]], col[[i]])[0][row, col] for i in range(len(row))])
    pairs = pd.read_csv(folder / "referral_minutes.csv").query("from__cat != to__cat")
    ours = ours[facilities.index.get_indexer(pairs["from__cat"]), facilities.index.get_indexer(pairs["to__cat"])]
    error = np.abs(ours / pairs["time_m"] - 1)
    print(f"{len(pairs)} times differ from AccessMod's by a median {error.median():.1%}, at most {error.max():.1%}")


def main():
    parser = command_line(__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=["rasters", "travel", "accessmod"], default=["rasters", "travel", "accessmod"]
    )
    parser.add_argument("--share", nargs="+", type=float, default=[1.0, 0.1])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    results = peoplegrid.open(args.results)
    if "accessmod" in args.only:
        accessmod()
    print("| what | seconds | CPU seconds | |\n|---|--:|--:|---|")
    for measure in (rasters, travel):
        for share in args.share if measure.__name__ in args.only else ():
            measure(results, args.folder, share, args.repeats)


if __name__ == "__main__":
    main()
