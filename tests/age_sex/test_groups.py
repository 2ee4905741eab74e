from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.age_sex.bands import OPEN, Band
from peoplegrid.age_sex.graduation import band_cover, people_in, single_years
from peoplegrid.age_sex.groups import Slices, describe
from peoplegrid.core.errors import InputError

BANDS = [Band(sex, *ages) for sex in "fm" for ages in pairwise([0, 1, 5, 15, 50, 65, OPEN])]
TENS = [Band("", *ages) for ages in pairwise([*range(0, 81, 10), OPEN])]
AGE = np.arange(101) + 0.5
PYRAMID = np.tile(np.exp(-0.03 * AGE - 0.0005 * np.exp(0.09 * AGE)), 2)


@pytest.mark.parametrize(
    ("group", "words"),
    [
        ("0_59", "people aged 0 to 59 years"),
        ("0_59m", "people aged 0 to 4 years"),
        ("6_59m", "people aged 6 to 59 months"),
        ("6-59 months", "people aged 6 to 59 months"),
        ("9m_14", "people aged 9 months to 14 years"),
        ("m9m_14y", "males aged 9 months to 14 years"),
        ("under2", "people aged 0 to 23 months"),
        ("12_23m", "people aged 12 to 23 months"),
        ("9_9m", "people aged 9 months"),
        ("f9_9", "females aged 9 years"),
        ("1plus", "people aged 1 year or over"),
        ("60plus", "people aged 60 years or over"),
        ("under6m", "people aged 0 to 5 months"),
        ("6m+", "people aged 6 months or over"),
        ("f0+m0", "people aged 0 to 11 months"),
        ("under5+f15_49+f20_54", "people aged 0 to 4 years and females aged 15 to 54 years"),
    ],
)
def test_a_group_is_spelled_out(group, words):
    assert describe(BANDS, group) == words


@pytest.mark.parametrize(
    ("bands", "group", "message"),
    [
        (BANDS, "80plus", "no upper age"),
        (TENS, "f6_59m", "no sex"),
        (BANDS, "59_6m", "not an age"),
        (BANDS, "9m", "not an"),
    ],
)
def test_groups_that_graduation_cannot_make_are_refused(bands, group, message):
    with pytest.raises(InputError, match=message):
        Slices.of(bands, [group])


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.sampled_from([BANDS, TENS]), st.integers(0, 200), st.integers(0, 400))
def test_graduation_recovers_any_months_of_a_smooth_pyramid(bands, first, more):
    slices, people = Slices.of(bands, [f"{first}_{first + more}m"]), np.outer(band_cover(bands) @ PYRAMID, np.ones(100))
    ages = single_years(bands, people, 1)
    np.testing.assert_allclose(band_cover(bands) @ ages, people)
    (drawn,) = slices.sums(people, people_in(slices.ages, ages, 1))
    truth = 2 * np.repeat(PYRAMID, 12)[first : first + more + 1].sum() / 12
    assert drawn.mean() == pytest.approx(truth, rel=0.03)
    assert (drawn.std() > 1e-9) == bool(slices.ages)
