"""Writing the island's inputs and its truth, tile by tile."""

import itertools
from contextlib import ExitStack
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.windows import Window
from tqdm import tqdm

from peoplegrid.core.errors import ConfigError
from peoplegrid.demo.geography import draw_geography
from peoplegrid.demo.landscape import Landscape, LandscapeTile
from peoplegrid.demo.survey import census_areas, count_bands, count_households, draw_under5

CRS = "EPSG:4326"
CELL = 1 / 1200  # degrees: about 90 m
WEST, NORTH = -32.0, 12.0  # open ocean
TILE = 1024
NODATA = {"float32": -99999, "int16": -1}


def write_country(folder: Path, size: int, clusters: int, covariates: tuple[str, ...], seed: int) -> int:
    """Write the inputs into `folder`, and the true people of each cell, ward and district into its folder `truth`.

    Returns the true total.
    """
    rng = np.random.default_rng([seed, 0])
    geography = draw_geography(size, rng)
    wards = geography.wards
    (folder / "truth").mkdir(parents=True)
    totals, areas = _write_rasters(folder, Landscape(geography, seed), size, clusters, covariates, rng)
    if len(areas) < clusters:
        raise ConfigError(f"This country has only {len(areas)} census areas. Ask for fewer clusters.")
    areas = areas.sort_values(["row", "col"], ignore_index=True)
    squares = shapely.box(areas.col, areas.row, areas.col + areas.side, areas.row + areas.side)
    survey = pd.DataFrame({"id": [f"{n + 1:05d}" for n in areas.index], "population": areas.population})
    survey = survey.join(count_bands(areas, rng)).assign(households=count_households(areas, rng))
    _write_features(folder / "clusters.gpkg", survey, squares)
    _write_features(folder / "wards.gpkg", wards.drop(columns="geometry"), wards.geometry.to_numpy())
    _write_features(folder / "roads.gpkg", pd.DataFrame(index=range(len(geography.roads))), geography.roads)
    for level in ("province", "district", "ward"):
        truth = pd.DataFrame(totals, columns=["population", "under5"]).groupby(wards[level].rename("id")).sum()
        truth.to_csv(folder / "truth" / f"{level}.csv")
    return int(totals[:, 0].sum())


def _write_rasters(
    folder: Path,
    landscape: Landscape,
    size: int,
    n_clusters: int,
    covariates: tuple[str, ...],
    rng: np.random.Generator,
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the people and under-fives of each ward, and the sampled clusters."""
    dtypes = dict.fromkeys(("buildings", "settlement", "truth/population"), "int16")
    dtypes |= dict.fromkeys(covariates, "float32")
    profile = {
        "crs": CRS,
        "transform": rasterio.Affine(CELL, 0, WEST, 0, -CELL, NORTH),
        "height": size,
        "width": size,
        "count": 1,
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
    }
    totals = np.zeros((len(landscape.geography.wards), 2), np.int64)
    clusters = None
    with ExitStack() as stack:
        stack.enter_context(rasterio.Env(GDAL_CACHEMAX=64 * 2**20))
        rasters = {
            name: stack.enter_context(rasterio.open(folder / f"{name}.tif", "w", dtype=t, nodata=NODATA[t], **profile))
            for name, t in dtypes.items()
        }
        corners = list(itertools.product(range(0, size, TILE), repeat=2))
        for row, col in tqdm(corners, "Generating the country", unit="tile", delay=2, disable=None):
            window = Window(col, row, min(TILE, size - col), min(TILE, size - row))
            tile = landscape.tile(row, col, window.height, window.width, covariates)
            for name, values in _layers(tile).items():
                rasters[name].write(np.where(tile.land, values, rasters[name].nodata), 1, window=window)
            under5 = draw_under5(tile, rng)
            np.add.at(totals, tile.ward, np.column_stack([tile.people, under5]))
            areas = pd.concat([clusters, census_areas(tile, under5, row, col, rng)])
            clusters = areas.nsmallest(n_clusters, "lot")
    return totals, clusters


def _layers(tile: LandscapeTile) -> dict[str, np.ndarray]:
    """The values of each raster. The layers that describe buildings show nothing where they are missed."""

    def on_grid(values: np.ndarray, background: int, shown: np.ndarray | bool = ~tile.is_missed) -> np.ndarray:
        grid = np.full(tile.land.shape, background, np.float32)
        grid[tile.settled] = np.where(shown, values, background)
        return grid

    layers = {
        "buildings": on_grid(tile.buildings, 0),
        "settlement": on_grid(tile.type, NODATA["int16"]),
        "truth/population": on_grid(tile.people, 0, shown=True),
    }
    for name, values in tile.covariates.items():
        if values.ndim == 1:
            layers[name] = on_grid(values, NODATA["float32"])
        else:  # three digits are plenty, and compress well
            layers[name] = (values.astype(np.float32).view(np.uint32) & 0xFFFF8000).view(np.float32)
    return layers


def _write_features(path: Path, table: pd.DataFrame, shapes: np.ndarray) -> None:
    placed = shapely.transform(shapes, lambda points: points * (CELL, -CELL) + (WEST, NORTH))
    gpd.GeoDataFrame(table, geometry=placed, crs=CRS).to_file(path)
