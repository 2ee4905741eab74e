import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.core.errors import InputError
from peoplegrid.query.summaries import interval
from tests.query.support import box, frame

ZONES = frame(box(10, 10, 30, 30), box(50, 50, 90, 70), doses=["600", ""])


@settings(max_examples=100, deadline=None, derandomize=True)
@given(draws=st.lists(st.integers(0, 50), min_size=2, max_size=40), level=st.floats(0.01, 0.999))
def test_intervals_hold_their_level_and_none_is_shorter_than_the_hdi(draws, level):
    ordered = np.sort([draws]).astype(float)

    def holds(lower, upper):
        return ((ordered >= lower) & ~(ordered > upper)).mean() >= level - 1e-6

    ends = {kind: np.ravel(interval(ordered, level, kind)) for kind in ("equal", "hdi", "at_least", "at_most")}
    assert all(holds(*pair) for pair in ends.values())
    assert np.diff(ends["hdi"]) == min(upper - lower for lower in draws for upper in draws if holds(lower, upper))
    assert not holds(ends["at_least"][0] + 1, np.inf) and not holds(0, ends["at_most"][1] - 1)


def test_columns_describe_the_draws(results):
    draws = results.draws(ZONES).values
    threshold = np.sort(draws[0])[80]
    table = results.aggregate(ZONES, quantiles=[0.001, 0.1, 0.5], level=0.8, above=threshold, below="doses")
    wanted = np.quantile(draws, [0.001, 0.1, 0.5, 0.1, 0.9], axis=1, method="inverted_cdf").T
    assert np.array_equal(table[["q001", "q10", "q50", "lower", "upper"]], wanted)
    assert np.array_equal(table["p_above"], (draws > threshold).mean(axis=1))
    assert np.array_equal(table["p_below"], [(draws[0] < 600).mean(), np.nan], equal_nan=True)


@pytest.mark.parametrize(("too_many", "too_few"), [(1, 9), (2.5, 1), (1, 1000)])
def test_the_plan_has_the_least_expected_cost(results, too_many, too_few):
    draws = results.draws(ZONES).values[0]
    plan = results.aggregate(ZONES, cost_too_many=too_many, cost_too_few=too_few)["plan"][0]
    spare = np.arange(draws.max() + 50)[:, None] - draws
    cost = np.where(spare > 0, too_many * spare, -too_few * spare).mean(axis=1)
    assert cost[int(plan)] == pytest.approx(cost.min())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "0.95 for 95%"),
        ({"quantiles": [0]}, "greater than 0"),
        ({"bufer": 5}, "Use buffer"),
        ({"buffer": -1}, "from 0 to"),
        ({"max_distance": 5}, "belongs to `nearest`"),
        ({"cost_too_few": 5}, "both"),
        ({"above": "dose"}, "Did you mean `doses`"),
        ({"id": "ward"}, "no column `ward`"),
    ],
)
def test_mistaken_options_are_explained(results, options, message):
    with pytest.raises(InputError, match=message):
        results.aggregate(ZONES, **options)
