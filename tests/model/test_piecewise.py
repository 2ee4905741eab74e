import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.model import piecewise
from peoplegrid.model.regressors import KNOTS, Regressors
from peoplegrid.model.terms import Loadings
from peoplegrid.prepare.prepared import Pieces

seeded = settings(max_examples=20, derandomize=True, deadline=None)


@seeded
@given(st.integers(0, 1000), st.integers(2, 33))
def test_interpolation_and_the_nearest_point_agree_with_numpy_also_at_ties(seed, n_points):
    rng = np.random.default_rng(seed)
    points = np.sort(rng.integers(-9, 9, (2, n_points))).astype(float)
    values, raw = np.sin(points), np.vstack([rng.uniform(-12, 12, (50, 2)), points.T]).astype("f4")
    scores, found = np.empty((2, len(raw)), "f4"), np.empty(raw.shape, "u1")
    piecewise.interpolate(raw, points, values, scores)
    piecewise.nearest(points, raw.T.copy(), found)
    for j in range(2):
        np.testing.assert_allclose(scores[j], np.interp(raw[:, j], points[j], values[j]), atol=1e-6)
        distance = np.abs(raw[:, j, None] - points[j])
        np.testing.assert_allclose(distance[range(len(raw)), found[:, j]], distance.min(axis=1), atol=1e-6)


@seeded
@given(st.integers(0, 1000), st.integers(0, 3))
def test_loadings_give_each_cluster_the_mean_of_its_pieces_effects(seed, n_regressors):
    rng, n = np.random.default_rng(seed), 40
    knots, table = np.sort(rng.normal(size=(n_regressors, KNOTS))), rng.normal(size=(3, n_regressors, KNOTS))
    regressors = Regressors(*[None] * 5, knots)
    scores = rng.uniform(knots[:, :1], knots[:, -1:], (n_regressors, n)).astype("f4")
    kind, cluster = rng.integers(0, 3, n, "i4"), np.sort(np.arange(n, dtype="i4") % 7)
    wanted = [sum(np.interp(scores[j, i], knots[j], table[kind[i], j]) for j in range(n_regressors)) for i in range(n)]
    np.testing.assert_allclose(regressors.total_effect(table, scores, kind), wanted, atol=1e-4)
    loadings = Loadings(Pieces(None, None, None, kind, None, None, cluster, None), rng.uniform(0.1, 1, n))
    found = loadings.on_effects(regressors, scores, 3) @ table.ravel()
    np.testing.assert_allclose(found, loadings.mean(np.array(wanted)), atol=1e-4)
