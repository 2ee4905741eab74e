from dataclasses import replace

import numpy as np
import pytest
from exactextract import exact_extract

import peoplegrid
from peoplegrid.core.layout import Layout
from peoplegrid.model.lattice import corners
from peoplegrid.predict.store import Store, read_plan, write_plan
from peoplegrid.public_copy.conceal import concealed, is_fine
from tests.predict.helpers import add_counts, at_cells, mapped, planned
from tests.query.support import box, frame


def both(folder, counted=(), square_side=None):
    """A map with strong fitted nodes around a few clusters, and its public twin."""
    private, public = planned(folder / "private", empty=True, square_side=square_side), Layout(folder / "public")
    plan, rng = read_plan(private.plan), np.random.default_rng(0)
    sites, scales = plan.cells.take(rng.choice(len(plan.cells.row), 30)), range(plan.recipe.field_sd.shape[1])
    fields = range(len(plan.recipe.field_sd))
    keys = np.unique([corners(field, scale, sites.row, sites.col)[0] for field in fields for scale in scales])
    values = rng.normal(rng.normal(0, 0.3, (len(keys), 1)), 0.03, (len(keys), plan.recipe.n_draws))
    recipe = replace(plan.recipe, node_key=keys, node_value=values.astype(np.float32))
    replace(recipe, **{name: array.copy() for name, array in recipe.arrays().items()}).save(private.plan / "recipe")
    if counted:
        add_counts(private, counted)
    plan = read_plan(private.plan)
    write_plan(concealed(plan), public.plan)
    return mapped(private), mapped(public)


def test_fine_nodes_go_while_cell_means_and_draws_of_the_total_stay(tmp_path):
    private, public = both(tmp_path)
    before, after = Store(private.store), Store(public.store)
    assert {*(before.recipe.node_key >> 52 & 255)} > {*(after.recipe.node_key >> 52 & 255)} == {2}  # 64 cells of 100 m
    np.testing.assert_allclose(at_cells(public), at_cells(private), rtol=1e-4)
    np.testing.assert_allclose(after.block_sums.sum(axis=0), before.block_sums.sum(axis=0), rtol=1e-3)
    np.testing.assert_array_equal(after.extrapolated, before.extrapolated)


def test_fine_nodes_of_vacancy_and_of_people_off_the_map_go_too(tmp_path):
    private, public = both(tmp_path, square_side=4)
    before, after = Store(private.store), Store(public.store)
    assert {*(after.recipe.node_key >> 60)} == {*range(5)} and {*(after.recipe.node_key >> 52 & 255)} == {2}
    np.testing.assert_allclose(after.mean, before.mean, rtol=1e-4)
    np.testing.assert_allclose(after.block_sums.sum(axis=0), before.block_sums.sum(axis=0), rtol=2e-3)


@pytest.mark.parametrize("square_side", [None, 4])
def test_known_totals_still_hold_in_every_draw_and_in_the_raster(tmp_path, square_side):
    west, east = box(0, 0, 60.5, 120), box(60.5, 0, 120, 120)
    private, public = map(
        peoplegrid.open, (layout.root for layout in both(tmp_path, [(west, 9000, 0), (east, 7000, 90)], square_side))
    )
    halves = frame(box(0, 0, 60.5, 50.2), box(0, 50.2, 60.5, 120))
    np.testing.assert_allclose(public.draws(halves, expected=True).sum("zone"), 9000, rtol=1e-5)
    np.testing.assert_allclose(public.draws(frame(east)), private.draws(frame(east)))
    assert public.store.mean.sum() == pytest.approx(public.total()["mean"][0], rel=1e-5)
    sums = exact_extract(str(public.rasters["mean"]), frame(west, east), "sum", output="pandas")["sum"]
    np.testing.assert_allclose(sums, private.aggregate(frame(west, east))["mean"], rtol=1e-4)


def test_what_is_fine_is_measured_in_metres(tmp_path):
    grid, one = read_plan(planned(tmp_path).plan).grid, np.array([5])
    keys = np.array([corners(1, scale, one, one)[0][0, 0] for scale in range(3)])
    assert is_fine(keys, grid).tolist() == [True, True, False]
    assert is_fine(keys, replace(grid, cell_width=1000, cell_height=1000)).tolist() == [True, False, False]
