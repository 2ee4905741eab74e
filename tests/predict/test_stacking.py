import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import peoplegrid
from peoplegrid.core.layout import Layout
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.stacking import Mixture
from peoplegrid.predict.store import Store, read_plan, write_plan
from peoplegrid.public_copy.conceal import concealed
from tests.predict.helpers import add_counts, assert_intervals_hold, at_cells, mapped
from tests.predict.helpers import settings as configured
from tests.query.support import box, cell_draws, frame
from tests.support import make_members, make_stacked_plan


@settings(max_examples=50, derandomize=True)
@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=6).filter(lambda weights: sum(weights) > 0.01), st.integers(20, 999)
)
def test_variants_supply_all_the_draws_in_proportion_to_their_weights(weights, n):
    chosen = Mixture.of(dict(enumerate(weights)), n).chosen
    assert sum(map(len, chosen.values())) == n
    assert all(abs(len(chosen.get(k, [])) - n * weight / sum(weights)) <= 1.001 for k, weight in enumerate(weights))


def test_each_members_draws_are_those_of_the_member_alone():
    prepared, members = make_members(draws=6000, height=40, width=50)
    mixture, n = Mixture.of({"plain": 0.3, "full": 0.7}, 6000), len(prepared.cells.row)
    features, recipe = mixture.stack(members)
    edges = np.array([0, 40, n // 2, n, len(features.row)])  # the last set is the squares
    stacked = np.split(draw_sums(features, recipe, Selection.consecutive(edges)), [1800], axis=1)
    assert not stacked[0][-1].any() and stacked[1][-1].mean() > 1
    for ours, (features, recipe) in zip(stacked, members.values(), strict=True):
        alone = draw_sums(features, recipe, Selection.consecutive(edges[edges <= len(features.row)]))
        np.testing.assert_allclose(ours[: len(alone)].mean(axis=1), alone.mean(axis=1), rtol=0.03)
        np.testing.assert_allclose(np.sqrt(ours[: len(alone)]).std(axis=1), np.sqrt(alone).std(axis=1), rtol=0.06)


def test_rasters_queries_known_totals_and_the_public_copy_of_a_stack_agree(tmp_path):
    layout, public = Layout(tmp_path / "run"), Layout(tmp_path / "public")
    make_stacked_plan(layout.plan, draws=400, height=50, width=70)
    results = peoplegrid.open(mapped(layout).root)
    draws, n = cell_draws(results), results.store.n_settled
    np.testing.assert_allclose(at_cells(layout)[:n], draws[:n].mean(axis=1), rtol=1e-4)
    people = np.random.default_rng(0).poisson(draws[:n])
    assert_intervals_hold(people, at_cells(layout, "lower")[:n], at_cells(layout, "upper")[:n])
    assert results.total()["mean"][0] == pytest.approx(draws.mean(axis=1).sum(), rel=1e-5)

    counted = frame(box(10.5, 5, 33, 41))
    add_counts(layout, [(counted.geometry[0], 3000, 0)])
    write_plan(concealed(read_plan(layout.plan)), public.plan)
    assemble(configured(), public, 1)
    for folder in (mapped(layout).root, public.root):
        assert (peoplegrid.open(folder).draws(counted) == 3000).all()
    np.testing.assert_allclose(Store(public.store).mean, Store(layout.store).mean, rtol=0.02, atol=0.01)
    assert len(Store(public.store).recipe.node_key) < len(Store(layout.store).recipe.node_key)
