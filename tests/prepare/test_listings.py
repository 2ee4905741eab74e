"""Rows that were sent twice, and answers that were not given."""

import numpy as np
import pandas as pd
import pytest

from peoplegrid.config import Config
from peoplegrid.core.findings import Findings
from peoplegrid.prepare.survey.layer_columns import read_survey_layers
from tests.prepare.test_survey_counts import read


def households(seed=0):
    cluster = np.repeat(list("abc"), 20)
    size = np.random.default_rng(seed).integers(1, 9, 60)
    return pd.DataFrame({"cluster": cluster, "number": np.tile(np.arange(20), 3), "members": size})


def listed(folder, rows, **keys):
    rows.to_csv(path := folder / "listing.csv", index=False)
    people, said = read(folder, "id\na\nb\nc\n", listing={"path": str(path), "absent": "zero", **keys})
    return sum(people.values()), said


def with_some_twice(rows):
    return pd.concat([rows, rows[5:12]], ignore_index=True)


@pytest.mark.parametrize("column", ["_uuid", "meta-instanceID", "interview__key"])
def test_a_form_that_was_sent_twice_counts_once(tmp_path, column):
    rows = households().assign(**{column: [f"form{n}" for n in range(60)]})
    people, said = listed(tmp_path, with_some_twice(rows).assign(_index=range(67)), size="members")
    assert (
        people == rows.members.sum()
        and f"7 rows (62, 63, 64, 65, 66 and 2 more) repeat an earlier row, `{column}`" in said
    )


def test_other_repeats_are_reported(tmp_path):
    assert "7 rows" in listed(tmp_path, with_some_twice(households()), size="members")[1]
    persons = households().rename(columns={"members": "age"})
    assert "If they were entered twice" in listed(tmp_path, with_some_twice(persons))[1]
    edited = with_some_twice(households().assign(_uuid=range(60))).assign(members=np.arange(67) % 7 + 1)
    assert "with other answers" in listed(tmp_path, edited, size="members")[1]


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_are_alike_by_chance_are_all_counted(tmp_path, seed):
    rows = households(seed).drop(columns="number")
    for table in (rows, rows.assign(_uuid=rows.cluster)):  # one form may list a whole cluster
        people, said = listed(tmp_path, table, size="members")
        assert people == rows.members.sum() and "repeat" not in said


def covariate(values, **keys):
    config = Config(survey={"path": "s.csv"}, exposure={"path": "e.tif"}, covariates={"v": {"column": "v", **keys}})
    findings = Findings()
    return read_survey_layers(config, pd.DataFrame({"v": values}), findings).covariates["v"], findings.warnings


@pytest.mark.parametrize("code", [-999999999, -9999, -98, -88, -9, -1, 99, 998, 99999999])
def test_a_code_for_no_answer_is_unknown_and_reported(code):
    values, (said,) = covariate([code, *np.linspace(0, 1, 20)])
    assert np.isnan(values).tolist() == [True] + [False] * 20 and f"holds {code}," in said


@pytest.mark.parametrize(
    ("values", "keys"), [([-1, 0, 1], {}), ([99, 40, 3], {}), ([-99, -60, 20], {}), ([99, 1, 2], {"nodata": -5})]
)
def test_measurements_that_are_spelled_like_codes_are_kept(values, keys):
    found, said = covariate(values, **keys)
    assert found.tolist() == values and not said
