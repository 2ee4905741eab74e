import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from peoplegrid.prepare.layers.gaps import nearest_known


@settings(deadline=None, derandomize=True, max_examples=60)
@given(seed=st.integers(0, 2**32), width=st.integers(1, 60), reach=st.sampled_from([1, 3, 10, np.inf]))
def test_a_gap_takes_a_nearest_known_cell_if_one_is_within_reach(seed, width, reach):
    rng = np.random.default_rng(seed)
    keys = np.sort(rng.choice(50 * width, 40, replace=False))
    known, cells = rng.permutation(40) < 30, np.column_stack(np.divmod(keys, width))
    least, donor = cdist(cells[~known], cells[known]).min(axis=1), nearest_known(keys, known, width, reach)
    np.testing.assert_array_equal(donor >= 0, least <= reach)
    assert known[donor[donor >= 0]].all()
    np.testing.assert_allclose(np.hypot(*(cells[donor] - cells[~known]).T)[donor >= 0], least[donor >= 0])
