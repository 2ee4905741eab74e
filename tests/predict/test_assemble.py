import numpy as np
import pytest
from rio_cogeo.cogeo import cog_validate

import peoplegrid
from peoplegrid.core.errors import ResultsError
from peoplegrid.io.cog import Pyramid
from peoplegrid.predict.store import Store
from peoplegrid.predict.tiles import tiles_of
from tests.predict.helpers import assert_intervals_hold, at_cells, mapped, planned, products, read
from tests.query.support import box, cell_draws, frame


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    layout = planned(tmp_path_factory.mktemp("map"), ages=True, empty=True)
    return peoplegrid.open(mapped(layout, coarser=[7]).root)


def test_every_layer_is_a_cog_with_a_style(results):
    ends = ["", "_lower", "_upper"]
    layers = [group + end for group in ("", "_under5", "_f15_49", "_x7") for end in ends]
    layers += ["_uncertainty", "_x7_uncertainty", "_extrapolation"]
    names = {f"test_gridded{layer}.{suffix}" for layer in layers for suffix in ("tif", "qml")}
    assert {path.name for path in results.layout.rasters.iterdir()} == names
    assert all(cog_validate(path, strict=True, quiet=True)[0] for path in results.rasters.values())


def test_cells_agree_with_brute_force(results):
    layout, expected = results.layout, cell_draws(results)
    mean, lower, upper, ratio = (at_cells(layout, layer) for layer in ("", "lower", "upper", "uncertainty"))
    np.testing.assert_allclose(mean, expected.mean(axis=1), rtol=1e-5)
    assert_intervals_hold(np.random.default_rng(0).poisson(expected), lower, upper)
    np.testing.assert_allclose(ratio, (upper - lower) / mean)
    np.testing.assert_array_equal(at_cells(layout, "extrapolation"), results.store.extrapolated)
    first = results.store.index.block_first
    np.testing.assert_allclose(results.store.block_sums, np.add.reduceat(expected, first[:-1]), rtol=1e-5)


def test_unsettled_is_zero_and_unmapped_is_nodata(results):
    unsettled = np.ones((120, 140), bool)
    unsettled[results.store.cells.row, results.store.cells.col] = False
    for layer, nodata in (("", -99999), ("upper", -99999), ("uncertainty", -99999), ("extrapolation", 255)):
        values = read(results.layout, layer)
        assert (values[:, 140:] == nodata).all() and not values[:, :140][unsettled].any()


def test_a_group_agrees_with_queries(results):
    cells, layout = results.store.cells, results.layout
    total = results.total(group="under5")["mean"].item()
    assert at_cells(layout, "under5").sum(dtype=float) == pytest.approx(total, rel=1e-6)
    some = np.argsort(results.store.mean)[-600::2]
    squares = frame(
        *(box(col, row, col + 1, row + 1) for row, col in zip(cells.row[some], cells.col[some], strict=True))
    )
    people = results.draws(squares, group="under5").to_numpy()
    assert_intervals_hold(people, at_cells(layout, "under5_lower")[some], at_cells(layout, "under5_upper")[some])


def test_coarse_cells_have_the_sums_and_intervals_of_zones(results):
    fine, mean = read(results.layout).clip(0), read(results.layout, "x7")
    sums = np.add.reduceat(np.add.reduceat(fine, range(0, 120, 7)), range(0, 150, 7), axis=1)
    np.testing.assert_allclose(mean[:, :20], sums[:, :20], rtol=1e-5)
    assert mean.shape == (18, 22) and (mean[:, 20:] == -99999).all()
    row, col = np.nonzero(mean > 0)
    people = results.draws(frame(*map(box, 7 * col, 7 * row, 7 * col + 7, 7 * row + 7))).to_numpy()
    lower, upper = (read(results.layout, f"x7_{end}")[row, col] for end in ("lower", "upper"))
    assert_intervals_hold(people, lower, upper)


def test_a_failure_leaves_the_old_map_whole(tmp_path, monkeypatch):
    before, write = products(mapped(planned(tmp_path))), Pyramid.write

    def fail_on_one(pyramid, path, *arguments):
        if "upper" in path.name:
            raise OSError(28, "No space left on device")
        write(pyramid, path, *arguments)

    monkeypatch.setattr(Pyramid, "write", fail_on_one)
    layout = planned(tmp_path, seed=1)
    with pytest.raises(ResultsError, match="disk is full"):
        mapped(layout, threads=2)
    assert products(layout) == before
    assert {path.name for path in tmp_path.iterdir()} == {"work", "store", "rasters"}


def test_cells_that_disagree_with_their_blocks_make_no_map(tmp_path):
    layout = planned(tmp_path)
    (tile,) = tiles_of(layout, 131_072)
    arrays = tile.predict()
    tile.keep(arrays | {"people": arrays["people"] * 1.001})
    with pytest.raises(ResultsError, match="its draws hold"):
        mapped(layout)
    assert not layout.rasters.exists()
    with pytest.raises(ResultsError):
        Store(layout.store)
