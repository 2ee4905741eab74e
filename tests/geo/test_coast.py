import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import under
from tests.input_files import box, make_grid, point

GRID, KEYS = make_grid(20, 20), np.arange(400)


def shares(coast, shapes):
    """(shapes, cells)."""
    shapes, found = np.array(shapes), np.zeros((len(shapes), len(KEYS)))
    runs = cover(GRID, shapes)
    run, cell = under(runs, KEYS, GRID.width)
    found[runs.owner[run], cell] = coast.shares(GRID, shapes, runs.owner[run], KEYS[cell], runs.share[run])
    return found


def coast_of(regions):
    return Coast.of(GRID, np.array(regions), cover(GRID, np.array(regions)), KEYS)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_every_partition_of_the_land_or_of_the_grid_holds_each_touched_cell_once(seed):
    rng, whole = np.random.default_rng(seed), box(0, 0, 20, 20)
    island = shapely.union_all([point(*rng.uniform(4, 16, 2)).buffer(rng.uniform(5, 350)) for _ in range(6)])

    def partition():
        centres = shapely.multipoints([point(*rng.uniform(0, 20, 2)) for _ in range(8)])
        return shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(centres, extend_to=whole)), whole)

    coast = coast_of(shapely.intersection(partition(), island))
    is_touched = shapely.area(shapely.intersection([box(*divmod(key, 20)) for key in KEYS], island)) > 1e-5
    np.testing.assert_allclose(
        shares(coast, shapely.intersection(partition(), island)).sum(axis=0), is_touched, atol=1e-3
    )
    np.testing.assert_allclose(shares(coast, partition()).sum(axis=0), 1, atol=1e-9)
    np.testing.assert_allclose(shares(coast, [whole - island])[0], ~is_touched, atol=1e-3)


def test_a_zone_has_about_its_share_of_the_land_and_slivers_between_regions_count_once():
    west, east, south = box(0.5, 0, 4.4, 5.6), box(0.5, 5.5, 4.4, 5), box(5.05, 0, 3, 10.5)
    coast = coast_of([west, east, south])
    held = shares(coast, [west, east, south]).sum(axis=0).reshape(20, 20)
    np.testing.assert_allclose(held[:9, :11], 1)
    assert shares(coast, [box(0, 0, 0.75, 5)]).sum() == pytest.approx(5 * 0.5, abs=5 / 8)
