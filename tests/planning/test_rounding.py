import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from peoplegrid.planning.rounding import summed, whole_numbers

# Of the parts girls, women, boys, men and households: all, f, m, children, adults, girls, women and households.
ROWS = ("11110", "11000", "00110", "10100", "01010", "10000", "01000", "00001")
MEMBERS = np.array([list(map(int, row)) for row in ROWS], bool)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 40), st.integers(1, 4), st.sampled_from([0.05, 1, 500]))
@example(19, 28, 4, 1)  # a subtotal asks for a person in a class that its parts cannot give one
def test_whole_numbers_add_up_every_way_and_stay_near_the_means(seed, n_wards, n_classes, size):
    rng = np.random.default_rng(seed)
    district = np.unique(rng.integers(6, size=n_wards), return_inverse=True)[1]
    total = n_wards + district.max() + 1
    parent = np.array([*(n_wards + district), *[total] * (district.max() + 1), -1])
    parts = rng.exponential(size, (total + 1, n_classes, 5)) * (rng.random((total + 1, n_classes, 1)) < 0.8)
    mean = summed(parts @ MEMBERS.T, parent)
    whole = whole_numbers(mean, parent, MEMBERS)

    assert (whole % 1 == 0).all() and (whole >= 0).all() and not whole[mean == 0].any()
    assert np.array_equal(whole, summed(whole, parent))
    everyone, f, m, children, adults, girls, women, _ = np.moveaxis(whole, 2, 0)
    assert np.array_equal(f + m, everyone) and np.array_equal(girls + women, f)
    assert np.array_equal(children + adults, everyone)
    alone = whole_numbers(mean[..., :1].sum(axis=1, keepdims=True), parent, MEMBERS[:1]).ravel()
    assert np.array_equal(everyone.sum(axis=1), alone)
    assert np.abs(alone - mean[..., 0].sum(axis=1)).max() < 1
    assert (girls <= children).all() and np.abs(whole - mean).max() < 3
