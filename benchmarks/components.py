"""How much of a signal's gain `components` keeps, when the signal is seen only through 64 noisy bands.

    python -m benchmarks.components FOLDER

Each simulated country has 80 × 80 cells, and each cluster is one cell. A band is the signal times a loading with sd
0.5, plus noise with sd 1. A layer's gain is the fall in the error of cells, from that of a map with no covariate.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine
from scipy.ndimage import gaussian_filter

from benchmarks.common import command_line, mapped

SIDE, BANDS, CRS = 80, 64, 32631
WEST, NORTH = 500_000, 1_000_000
COVARIATES = {
    "none": {},
    "signal": {"signal": {"path": "../signal.tif"}},
    "components": {"bands": {"path": "../bands.tif", "components": 8}},
    "each band": {f"band{n}": {"path": "../bands.tif", "band": n} for n in range(1, BANDS + 1)},
}


def generated(folder, n_clusters, rng):
    """Write a country's layers and survey, and return the people in its cells."""
    folder.mkdir(parents=True, exist_ok=True)

    def pattern(reach):
        values = gaussian_filter(rng.normal(size=(SIDE, SIDE)), reach)
        return (values - values.mean()) / values.std()

    signal, buildings = pattern(1), rng.integers(5, 60, (SIDE, SIDE))
    bands = rng.normal(0, 0.5, (BANDS, 1, 1)) * signal + rng.normal(size=(BANDS, SIDE, SIDE))
    people = rng.poisson(buildings * np.exp(1.5 + 0.5 * signal + 0.2 * pattern(8) + rng.normal(0, 0.3, signal.shape)))
    transform = Affine(100, 0, WEST, 0, -100, NORTH)
    for name, values in (("buildings", buildings[None]), ("signal", signal[None]), ("bands", bands)):
        path = folder / f"{name}.tif"
        with rasterio.open(path, "w", "GTiff", SIDE, SIDE, len(values), CRS, transform, "float32") as raster:
            raster.write(values.astype(np.float32))
    row, col = np.divmod(rng.choice(SIDE**2, n_clusters, replace=False), SIDE)
    outlines = shapely.box(*(transform * (col, row + 1)), *(transform * (col + 1, row)))
    gpd.GeoDataFrame({"population": people[row, col]}, geometry=outlines, crs=CRS).to_file(folder / "survey.gpkg")
    return people


def scored(folder, covariates, people):
    content = {
        "survey": {"path": "../survey.gpkg"},
        "exposure": {"path": "../buildings.tif"},
        "covariates": covariates,
        "model": {"method": "approximate"},
    }
    store = mapped(folder, content).store
    error = np.abs(store.mean - people[store.cells.row, store.cells.col]).sum() / people.sum()
    return {"error": error, "extrapolated": np.average(store.extrapolated, weights=store.mean)}


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--countries", type=int, default=3)
    arguments, rows = parser.parse_args(), []
    for country in range(arguments.countries):
        for n_clusters in (100, 300):
            folder = arguments.folder.resolve() / f"{n_clusters}-{country}"
            people = generated(folder, n_clusters, np.random.default_rng([country, n_clusters]))
            for name, covariates in COVARIATES.items():
                rows.append({"clusters": n_clusters, "layers": name} | scored(folder / name, covariates, people))
                print(rows[-1], flush=True)
    table = pd.DataFrame(rows).groupby(["clusters", "layers"], sort=False).mean()
    gain = table.error.xs("none", level="layers") - table.error
    table["share of the signal's gain"] = gain / gain.xs("signal", level="layers")
    print(table.to_string(float_format="{:.1%}".format))


if __name__ == "__main__":
    main()
