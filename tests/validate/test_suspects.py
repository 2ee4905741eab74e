from dataclasses import replace

import numpy as np
import pytest

from peoplegrid.report.checks import suspects
from peoplegrid.validate.suspects import cluster_table
from tests.support import block_of, make_country, make_survey


@pytest.fixture(scope="module")
def table():
    country = make_country(40, 50)
    block = block_of(country.cells, 4)
    survey = make_survey(country.cells, block, np.arange(20), np.ones(len(block)))
    survey.clusters["count"] = [1000, 250, 10, *[100] * 17]
    people = np.random.default_rng(0).poisson(100, (20, 999))
    return cluster_table(replace(country, survey=survey), people, np.where(np.arange(20) == 5, 0.9, 0))


def test_a_count_far_above_its_prediction_or_taken_for_a_slip_is_suspect(table):
    assert table.index[table.suspect].tolist() == [0, 5]
    assert table.tail_probability[:3].tolist() == [0.001] * 3 and table.tail_probability[3] > 0.4
    assert table.influence[0] == pytest.approx(900 / 2960, rel=0.01)


def test_the_verdict_names_suspects_that_matter_but_not_in_a_copy_for_publication(table):
    private, public = suspects(0.3, table), suspects(0.3, table).withheld()
    assert private.grade == public.grade == "caution" and suspects(0.005, table).grade == "pass"
    assert (
        suspects(0.04, table).grade == "note"
        and "count them again" in private.answer
        and "exclude" not in private.answer
    )
    assert "c0" in private.answer and "30.0%" in private.answer
    assert "c0" not in public.answer and "30" not in public.answer
