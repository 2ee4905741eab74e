import numpy as np
import pandas as pd
import pytest

from peoplegrid.report import checks
from peoplegrid.report.sites import HeldOutErrors, worst_first


@pytest.mark.parametrize(
    ("errors", "grades"),
    [
        (HeldOutErrors(0.01, 0.002, 0.95, 0.01), ["pass", "pass"]),  # measurable, but too small to matter
        (HeldOutErrors(0.09, 0.05, 0.88, 0.04), ["pass", "pass"]),  # within chance
        (HeldOutErrors(0.05, 0.02, 0.92, 0.01), ["note", "note"]),  # as in many sound surveys
        (HeldOutErrors(0.09, 0.02, 0.88, 0.01), ["caution", "caution"]),
        (HeldOutErrors(0.0, 0.15, 1.0, 0.01), ["caution", "pass"]),  # too noisy to show a bias
        (HeldOutErrors(-0.2, 0.02, 0.7, 0.02), ["fail", "fail"]),
        (HeldOutErrors(float("nan"), float("nan"), 0.95, 0.01), ["fail", "pass"]),
    ],
)
def test_bias_and_coverage_are_judged_beside_their_sampling_error(errors, grades):
    assert [finding.grade for finding in checks.validation({"fold": errors}, "clusters")] == grades


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        (checks.unmapped, (0.02, 0.021, 0.11)),
        (checks.extrapolation, (0.05, 0.06, 0.26)),
        (lambda n: checks.size(n, "clusters"), (100, 30, 29)),
        (lambda half: checks.precision(pd.Series({"mean": 100, "q025": 50, "q975": 50 + 2 * half})), (25, 26, 101)),
        (
            lambda mean: checks.agreement(
                pd.Series({"mean": mean, "q025": mean - 5, "q975": mean + 5}),
                {"estimate": 100, "q025": 90, "q975": 110},
            ),
            (109, 114, 84),
        ),
    ],
)
def test_each_rule_passes_cautions_and_fails(rule, values):
    assert [rule(value).grade for value in values] == ["pass", "caution", "fail"]


def test_the_worst_finding_is_the_verdict_and_no_validation_never_passes():
    enough, too_few = checks.size(300, "clusters"), checks.size(20, "clusters")
    untested = list(checks.validation({}, "clusters"))
    assert checks.Verdict([enough]).headline == "Passed every check"
    assert checks.Verdict([enough, checks.TEXTBOOK, *untested]).headline == "Not validated"
    worst = checks.Verdict([enough, *untested, too_few])
    assert (worst.grade, worst.concerns) == ("fail", [too_few, *untested])


def test_the_verdict_counts_every_suspect():
    clusters = pd.DataFrame({"id": range(40), "suspect": [False, True] * 20, "influence": -np.arange(40)[::-1] / 1000})
    assert "counts of 1, 3, 5, 7, 9 and 15 more" in checks.suspects(0.4, worst_first(clusters)).answer
    assert worst_first(clusters[:12].assign(suspect=clusters.id == 11)).id.tolist() == [11, *range(9)]


def test_people_off_the_map_fail_only_a_run_that_cannot_place_them():
    findings = [checks.unmapped(share, is_placed=True) for share in (0.1, 0.11, 0.6)]
    assert [finding.grade for finding in findings] == ["pass", "caution", "caution"]
    assert "60.0% of surveyed people" in findings[2].answer
