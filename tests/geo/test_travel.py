import heapq

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.geo import travel
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.travel import UNREACHED, travel_times

WALK = 0.012  # minutes per metre


def utm(shape, width=100, height=100):
    return Grid("EPSG:32631", 500_000, 1_000_000, width, height, *shape)


def from_one_cell(pace, start, width, height):
    """Dijkstra's method as in a textbook. A diagonal step needs an open cell beside it."""
    minutes, queue = np.full(pace.shape, np.inf), [(0.0, start)]
    while queue:
        so_far, (row, col) = heapq.heappop(queue)
        if np.isfinite(minutes[row, col]):
            continue
        minutes[row, col] = so_far
        for i, j in np.ndindex(pace.shape):
            if max(abs(i - row), abs(j - col)) == 1 and pace[i, j] > 0 and (pace[row, j] > 0 or pace[i, col] > 0):
                step = np.hypot((i - row) * height, (j - col) * width) * (pace[row, col] + pace[i, j]) / 2
                heapq.heappush(queue, (so_far + step, (i, j)))
    return minutes


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 14), st.sampled_from([None, 6.0]))
def test_tiles_give_the_times_and_sources_of_one_search(seed, tile, limit):
    rng = np.random.default_rng(seed)
    pace = np.where(rng.random((9, 13)) < 0.25, np.nan, rng.lognormal(np.log(WALK), 1.2, (9, 13)))
    starts = rng.permutation(np.argwhere(pace > 0))[:3]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(travel, "TILE", tile)
        patch.setattr(travel, "SPECK", 0)
        minutes, source = travel_times(pace, utm(pace.shape, 100, 70), *starts.T, limit)
    each = np.array([from_one_cell(pace, tuple(start), 100, 70) for start in starts])
    is_reached = each.min(axis=0) <= (limit or 1e9)
    np.testing.assert_allclose(minutes, np.where(is_reached, each.min(axis=0), np.nan), atol=1e-4)
    assert np.array_equal(source, np.where(is_reached, each.argmin(axis=0), UNREACHED))


def test_a_thin_slanting_river_holds_and_a_slanting_bridge_crosses_a_wide_one():
    row, col = np.indices((21, 21))
    moat = np.where(abs(row - 10) + abs(col - 10) == 7, np.nan, WALK)
    source = travel_times(moat, utm(moat.shape), np.array([10]), np.array([10]))[1]
    assert np.array_equal(source == 0, abs(row - 10) + abs(col - 10) < 7)
    bridged = np.where((abs(col - 10) < 3) & (row != col), np.nan, WALK)
    assert travel_times(bridged, utm(moat.shape), np.array([0]), np.array([0]))[0][20, 20] == pytest.approx(24 * 2**0.5)


def test_cells_of_longitude_narrow_towards_the_pole():
    grid = Grid("EPSG:4326", 10, 60, 0.01, 0.01, 3000, 2)
    minutes = travel_times(np.full(grid.shape, WALK), grid, np.array([0, 2999]), np.array([0, 0]))[0]
    for row in (0, 2999):
        metres = pyproj.Geod(ellps="WGS84").inv(*grid.centre(row, 0), *grid.centre(row, 1))[2]
        assert minutes[row, 1] == pytest.approx(metres * WALK, rel=1e-4)


@pytest.mark.parametrize(("speck", "unreached", "mean"), [(10**9, 32_283, 29.419), (travel.SPECK, 32_285, 29.418)])
def test_accessmods_reference(shared_data, monkeypatch, speck, unreached, mean):
    """The first figures are AccessMod's. It lets paths slip between impassable corners, and reaches two more cells."""
    monkeypatch.setattr(travel, "SPECK", speck)
    with rasterio.open(shared_data / "malawi_travel" / "landcover.tif") as raster:
        grid = Grid(raster.crs.to_wkt(), raster.bounds.left, raster.bounds.top, *raster.res, *raster.shape)
        pace = np.where(raster.read_masks(1), 0.06 / 50, np.nan)
    facilities = pd.read_csv(shared_data / "malawi_travel" / "facilities.csv")
    minutes, _ = travel_times(pace, grid, *np.floor(grid.position(facilities.x, facilities.y)).astype(int), 60)
    assert np.isnan(minutes).sum() == unreached
    assert np.nanmean(np.ceil(minutes.round(4))) == pytest.approx(mean, abs=5e-4)
