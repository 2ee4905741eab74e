import numpy as np
import pyproj
import pytest
import shapely
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import runs_of
from peoplegrid.partition.cutting import Cutter

GRID = Grid(pyproj.CRS(32633).to_wkt(), 500_000, 4000, 100, 100, 40, 50)


def landscape(seed, share):
    """The cutter's first arguments, and the centres of the settled cells."""
    rng = np.random.default_rng(seed)
    keys = np.flatnonzero(rng.random(40 * 50) < share)
    centres = np.column_stack(GRID.centre(*np.divmod(keys, 50)))
    return (GRID, runs_of(np.ones(GRID.shape, bool), 0), keys, rng.gamma(2, 10, len(keys))), centres


def holders(shapes, centres):
    point, shape = shapely.STRtree(shapes).query(shapely.points(centres), "within")
    np.testing.assert_array_equal(point, np.arange(len(centres)))  # each lies in exactly one
    return shape


@pytest.mark.parametrize("distance", [150, 200, 300, 500])
@pytest.mark.parametrize("seed", range(3))
def test_settlements_are_the_chains_of_cells_within_the_distance(seed, distance):
    arguments, centres = landscape(seed, 2500 / distance**2)
    shapes, kinds = Cutter(*arguments, distance=distance).cut()
    found, true = holders(shapes, centres), connected_components(cdist(centres, centres) <= distance)[1]
    np.testing.assert_array_equal(found[:, None] == found, true[:, None] == true)
    assert (shapely.get_num_geometries(shapes[kinds == "settlement"]) == 1).all()
    assert (np.diff(np.bincount(found, arguments[3])) <= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_areas_are_contiguous_and_even_and_cover_the_land_once(seed):
    arguments, centres = landscape(seed, 0.15 * (seed + 1))
    shapes, _ = Cutter(*arguments, target=250).cut()
    people = np.bincount(holders(shapes, centres), arguments[3])
    assert np.mean(np.abs(people / 250 - 1) <= 1 / 3) >= 0.95
    assert (shapely.get_num_geometries(shapes) == 1).all()
    assert shapely.area(shapes).sum() == shapely.union_all(shapes).area == 4000 * 5000
    assert np.median(shapely.area(shapes) / shapely.area(shapely.minimum_bounding_circle(shapes))) > 0.35


def test_areas_fill_a_region_and_stay_inside_it():
    region = shapely.Point(502_530, 2010).buffer(1500).difference(shapely.Point(502_000, 2000).buffer(300))
    shapes, _ = Cutter(*landscape(1, 0.3)[0], target=300).cut(region)
    assert len(shapes) > 5 and shapely.contains(region.buffer(0.01), shapes).all()
    assert shapely.area(shapes).sum() == pytest.approx(region.area)


def test_a_region_without_settlement_is_one_unsettled_area():
    arguments, region = landscape(1, 0.002)[0], shapely.box(500_010, 10, 500_090, 90)
    shapes, kinds = Cutter(*arguments, target=300).cut(region)
    assert list(kinds) == ["unsettled"] and shapes[0].equals(region)


def test_land_far_from_settlement_can_be_cut_into_squares():
    shapes, kinds = Cutter(*landscape(1, 0.01)[0], target=100, square_side=10).cut()
    assert (kinds == "unsettled").sum() == 20 and shapely.area(shapes).max() == 1000**2
    assert shapely.area(shapes).sum() == shapely.union_all(shapes).area == 4000 * 5000
