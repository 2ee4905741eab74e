from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.geo import smoothing


@settings(deadline=None, derandomize=True, max_examples=60)
@given(seed=st.integers(0, 2**32), n=st.integers(1, 60), extent=st.integers(1, 50), side=st.integers(1, 17))
def test_each_value_counts_by_a_tent_around_the_centre_of_its_square(seed, n, extent, side):
    rng = np.random.default_rng(seed)
    cells, at = rng.integers(extent, size=(2, n), dtype="i4"), rng.integers(extent + 20, size=(2, 40), dtype="i4")
    cells[0].sort()
    values = rng.normal(size=(n, 2))
    apart = np.abs(at[:, :, None] + 0.5 - (cells[:, None] // side + 0.5) * side) / side
    wanted = np.maximum(1 - apart, 0).prod(axis=0) @ values
    with mock.patch.object(smoothing, "CHUNK", 7):
        found = smoothing.LocalSums(*cells, lambda own: values[own], side, threads=2).at(*at)
    np.testing.assert_allclose(found, wanted, atol=1e-4)
