"""Zones crossed with a raster, or weighted by one."""

import numpy as np
import pytest
import rasterio
import shapely
from scipy import stats

import peoplegrid
from peoplegrid.core.errors import InputError
from peoplegrid.population.classes import meet
from tests.input_files import write_raster
from tests.predict.helpers import mapped, planned
from tests.query.support import CRS, box, cell_draws, cell_shares, frame, mean_in, point, raster

ZONES = frame(box(3.3, 2.5, 77.7, 41.2), point(70, 60).buffer(3100), box(60, 60, 66, 66), box(-90, 0, -80, 9))
ROW, COL = np.indices((120, 150))
DEPTH = np.where((ROW > 55) & (ROW < 63), np.nan, np.random.default_rng(0).gamma(1, 0.2 + COL / 100)).astype("f4")


@pytest.fixture(scope="module")
def depth(tmp_path_factory):
    return raster(tmp_path_factory.mktemp("depth") / "depth.tif", DEPTH)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """A map with ages, people off the settlement map, and a known total."""
    counted = [(box(0, 0, 65.5, 120), 40_000, 0)]
    layout = planned(tmp_path_factory.mktemp("map"), counted, ages=True, empty=True, square_side=8)
    return peoplegrid.open(mapped(layout).root)


def algebra(results, zone, values):
    """The mean raster times values on its grid, summed over a zone."""
    with rasterio.open(results.rasters["mean"]) as file:
        mean = file.read(1, masked=True).filled(0)
    return (shapely.area(shapely.intersection(box(COL, ROW, COL + 1, ROW + 1), zone)) / 1e4 * mean * values).sum()


def test_each_class_has_the_draws_of_its_cells(results, depth):
    drawn = results.draws(ZONES, by=depth, breaks=[0.5, 1], expected=True)
    assert drawn["class"].values.tolist() == ["under 0.5", "0.5 to under 1", "1 or more", "no data"]
    value, cells = DEPTH[results.store.cells.row, results.store.cells.col], cell_draws(results)
    classes = np.array([value < 0.5, (value >= 0.5) & (value < 1), value >= 1, np.isnan(value)])
    for zone in range(3):
        np.testing.assert_allclose(drawn[zone], classes * cell_shares(results, ZONES.geometry[zone]) @ cells, rtol=1e-4)
    assert drawn[3].isnull().all()


@pytest.mark.parametrize("weighted", [False, True])
def test_classes_add_up_to_their_zone_in_every_draw(everything, depth, weighted):
    asked = {"group": ["all", "under5", "f"], "weight": depth if weighted else None}
    for expected in (False, True):
        whole = everything.draws(ZONES, expected=expected, **asked)
        by_class = everything.draws(ZONES, by=depth, breaks=[0.5, 1], expected=expected, **asked)
        is_exact = not (weighted or expected)
        np.testing.assert_allclose(by_class.sum("class", skipna=False), whole, rtol=0 if is_exact else 1e-4)
        assert by_class.min() >= 0 and (not is_exact or (by_class[:3] % 1 == 0).all())


def test_a_class_is_as_uncertain_as_the_same_land_asked_for_alone(everything, tmp_path):
    corner = raster(tmp_path / "corner.tif", ((ROW < 40) & (COL < 30)).astype("u1"))
    crossed = everything.aggregate(frame(box(0, 0, 150, 120)), by=corner, group=["all", "under5"])[2:]
    alone = everything.aggregate(frame(box(0, 0, 30, 40)), group=["all", "under5"])
    np.testing.assert_allclose(crossed[["mean", "off_map"]], alone[["mean", "off_map"]], rtol=1e-4)
    np.testing.assert_allclose(crossed["sd"], alone["sd"], rtol=0.1)


def test_shares_come_from_joint_draws(results, depth):
    table, drawn = (
        results.aggregate(ZONES[:2], by=depth, breaks=1, level=0.8),
        results.draws(ZONES[:2], by=depth, breaks=1),
    )
    ends = (drawn / drawn.sum("class")).quantile([0.1, 0.9], "draw", method="inverted_cdf")
    np.testing.assert_allclose(table[["share_lower", "share_upper"]].T, ends.values.reshape(2, -1))
    np.testing.assert_allclose(table["share"], table["mean"] / table.groupby("id")["mean"].transform("sum"))


@pytest.mark.parametrize(("crs", "size", "west", "north"), [(CRS, 730, 500_940, 999_660), (4326, 0.0004, 3.03, 9.02)])
def test_another_grid_counts_by_exact_area(results, tmp_path, crs, size, west, north):
    n = 12 if crs == CRS else 120
    values = (np.indices((n, n)).sum(axis=0) * 3 // (2 * n) + 1).astype("i2")
    path, (row, col) = write_raster(tmp_path / "other.tif", values, size, west, north, crs), np.indices((n, n))
    pixels = shapely.box(west + col * size, north - (row + 1) * size, west + (col + 1) * size, north - row * size)
    outlines = frame(*(shapely.union_all(pixels[values == value], grid_size=size / 1e4) for value in (1, 2, 3)))
    wanted = np.array(
        [mean_in(results, shape) for shape in outlines.set_crs(crs, allow_override=True).to_crs(CRS).geometry]
    )
    lacking = results.total()["mean"][0] - wanted.sum()
    table, weighted = results.total(by=path), results.total(weight=path)
    assert table["class"].tolist() == ["1", "2", "3", "no data"]
    np.testing.assert_allclose(table["mean"], [*wanted, lacking], rtol=1e-4)
    np.testing.assert_allclose(weighted.loc[0, ["mean", "no_data"]].tolist(), [wanted @ [1, 2, 3], lacking], rtol=1e-4)


def test_means_equal_raster_algebra_with_people_off_the_map(tmp_path, depth):
    results = peoplegrid.open(mapped(planned(tmp_path, ages=True, empty=True, square_side=8)).root)
    weighted, crossed = results.aggregate(ZONES[:3], weight=depth), results.aggregate(ZONES[:3], by=depth, breaks=[1])
    for number, zone in enumerate(ZONES.geometry[:3]):
        total, lacking, deep = (algebra(results, zone, v) for v in (np.nan_to_num(DEPTH), np.isnan(DEPTH), DEPTH >= 1))
        per_person = total / algebra(results, zone, ~np.isnan(DEPTH))
        found = [*weighted.loc[number, ["mean", "no_data", "per_person"]], crossed["mean"][3 * number + 1]]
        assert found == pytest.approx([total, lacking, per_person, deep], rel=1e-4)
    assert weighted["note"].str.contains("no data").tolist() == [False, True, True]


def test_weighted_intervals_match_a_simulation_of_every_person(results, depth):
    zones = frame(*(point(*place).buffer(300) for place in np.random.default_rng(0).uniform(10, 110, (60, 2))))
    table, rng, cells = results.aggregate(zones, weight=depth), np.random.default_rng(1), cell_draws(results)
    weight, ratios = DEPTH[results.store.cells.row, results.store.cells.col], []
    for number in np.flatnonzero(table["q05"] > 3):
        share = cell_shares(results, zones.geometry[number]) * ~np.isnan(weight)
        people = rng.poisson(np.tile(share[share > 0, None] * cells[share > 0], 20))
        total, count = weight[share > 0] @ people, people.sum(axis=0)
        wanted = [
            total.std(),
            *np.quantile(total, [0.05, 0.95]),
            np.ptp(np.quantile(total[count > 0] / count[count > 0], [0.025, 0.975])),
        ]
        found = table.loc[number]
        found = np.array([*found[["sd", "q05", "q95"]], found["per_person_upper"] - found["per_person_lower"]])
        ratios.append(np.divide(found, wanted, out=np.ones(4), where=found != wanted))  # one weight gives a width of 0
    assert len(ratios) > 20 and np.median(ratios, axis=0) == pytest.approx(1, abs=0.03)


def test_a_constant_weight_scales_the_draws(aged, tmp_path):
    half = raster(tmp_path / "half.tif", np.full((2, 2), 0.5), size=10_000)
    np.testing.assert_allclose(aged.draws(ZONES, weight=half, group="f"), aged.draws(ZONES, group="f") / 2, rtol=1e-4)


def test_counts_that_are_made_to_meet_a_total_stay_multinomial():
    rng, odds = np.random.default_rng(0), np.tile([[1.0], [2], [5]], 20_000)
    met = meet(rng.poisson(odds), np.full(20_000, 8), odds, rng)
    assert (met.sum(axis=0) == 8).all()
    assert np.bincount(met[1], minlength=9) / 20_000 == pytest.approx(stats.binom.pmf(range(9), 8, 0.25), abs=0.01)


def test_a_value_on_a_break_and_an_untagged_fill(results, tmp_path):
    path = raster(tmp_path / "a.tif", np.where(COL < 70, 0.7, -9999).astype("f4"))
    wanted = [0, mean_in(results, box(0, 0, 70, 120)), mean_in(results, box(70, 0, 150, 120))]
    assert results.total(by=path, breaks=[0.7])["mean"].tolist() == pytest.approx(wanted, rel=1e-5)


def test_mistakes_are_explained(results, depth, tmp_path):
    bands = raster(tmp_path / "bands.tif", np.ones((2, 120, 150)))
    mistakes = {
        "Cut it into classes": {"by": depth},
        "rising order": {"by": depth, "breaks": [2, 1]},
        "belongs to `by`": {"breaks": [1]},
        "cannot be negative": {"weight": raster(tmp_path / "negative.tif", DEPTH - 1)},
        "does not overlap": {"weight": raster(tmp_path / "far.tif", DEPTH, col=900)},
        "path: FILE, band: VALUE": {"by": bands},
    }
    for message, options in mistakes.items():
        with pytest.raises(InputError, match=message):
            results.aggregate(ZONES, **options)
    assert results.aggregate(ZONES[:1], by={"path": bands, "band": 2})["class"].tolist() == ["1"]
    assert results.aggregate(ZONES[3:], by=depth, breaks=[1], weight=depth)["mean"].isna().all()
