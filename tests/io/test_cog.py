import resource

import numpy as np
import pytest
import rasterio
from rio_cogeo.cogeo import cog_validate

from peoplegrid.core.errors import ResultsError
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.io import cog


def painted(height, width, seed=0):
    """A pyramid, its settled cells' values, and the whole raster."""
    rng = np.random.default_rng(seed)
    inside = (rng.random((height, width)) < 0.97) & (np.arange(width) < 0.6 * width)
    settled = inside & (rng.random((height, width)) < 0.1)
    inside[0, 0] = settled[0, 0] = True
    row, edge = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
    runs = Runs(0 * row[::2], row[::2], edge[::2], edge[1::2], np.ones(len(row) // 2))
    whole = np.where(inside, settled * rng.lognormal(2, 1, inside.shape), -99999).astype("f4")
    grid = Grid("EPSG:4326", 3, 9, 1 / 1200, 1 / 1200, height, width)
    return cog.Pyramid(cog.Canvas(grid, *np.nonzero(settled), runs)), whole[settled], whole


@pytest.mark.parametrize("height", [1, 255, 256, 257, 700])
@pytest.mark.parametrize("width", [5, 256, 513, 1031])
def test_a_valid_cog_with_its_values_statistics_and_overviews(tmp_path_factory, height, width):
    pyramid, values, whole = painted(height, width)
    path = tmp_path_factory.mktemp("cog") / "a & b.tif"
    pyramid.write(path, cog.RasterBand(values, "People <all>", "people per cell", is_count=True))
    assert list(path.parent.iterdir()) == [path]
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as raster:
        np.testing.assert_array_equal(raster.read(1), whole)
        assert (raster.nodata, raster.crs.to_epsg(), raster.transform) == (-99999, 4326, pyramid.canvas.grid.transform)
        assert (raster.descriptions, raster.units) == (("People <all>",), ("people per cell",))
        tags, levels, valid = raster.tags(1), len(raster.overviews(1)), whole[whole >= 0].astype(float)
    stored = [float(tags[f"STATISTICS_{name}"]) for name in ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")]
    assert stored == pytest.approx([valid.min(), valid.max(), valid.mean(), valid.std()], abs=1e-5)
    assert bool(levels) == (max(height, width) > 256)
    for level in range(levels):
        with rasterio.open(path, overview_level=level) as overview:
            assert overview.read(1, masked=True).filled(0).mean() == pytest.approx(valid.sum() / whole.size, 1e-4)


def test_empty_land_does_not_dilute_the_overviews_of_a_ratio(tmp_path):
    pyramid, values, whole = painted(600, 600)
    pyramid.write(tmp_path / "a.tif", cog.RasterBand(0 * values + 3, "ratio", "", is_count=False))
    with rasterio.open(tmp_path / "a.tif", overview_level=0) as overview:
        most = whole.reshape(300, 2, 300, 2).max(axis=(1, 3))
        np.testing.assert_array_equal(overview.read(1), np.where(most > 0, 3, most))


@pytest.mark.parametrize("share", [0.01, 0.5, 0.9, 0.999])
def test_a_file_that_is_cut_short_is_an_error(tmp_path, share):
    pyramid, values, _ = painted(600, 600)
    band = cog.RasterBand(values, "people", "", is_count=True)
    pyramid.write(tmp_path / "whole.tif", band)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * (tmp_path / "whole.tif").stat().st_size), before[1]))
    try:
        with pytest.raises(ResultsError, match="disk is full"):
            pyramid.write(tmp_path / "cut.tif", band)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_raster_of_over_two_gigabytes_is_a_bigtiff_with_its_tags(tmp_path):
    side, row, col = 23_000, np.array([0, 9_000, 22_999]), np.array([22_999, 300, 0])
    runs = Runs(0 * row, row, col, col + 1, np.ones(3))
    pyramid = cog.Pyramid(cog.Canvas(Grid("EPSG:32633", 0, 9e6, 100, 100, side, side), row, col, runs))
    pyramid.write(tmp_path / "a.tif", cog.RasterBand(np.float32([1, 2, 3]), "people", "", True), {"DATE": "2030-01-01"})
    assert (tmp_path / "a.tif").read_bytes()[:4] == b"II+\0"
    assert cog_validate(tmp_path / "a.tif", strict=True, quiet=True) == (True, [], [])
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert (raster.tags()["DATE"], raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == ("2030-01-01", "COG")
        places = [raster.xy(*cell) for cell in [*zip(row, col, strict=True), (5, 5)]]
        assert np.concatenate(list(raster.sample(places))).tolist() == [1, 2, 3, -99999]
