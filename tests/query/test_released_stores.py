"""Each file of stores/ holds small stores as a release wrote them, and that release's answers about some zones.

They must never be written again: a store that no longer passes needs a migration.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.draws.recipe import IS_OFF_MAP

GROUPS = ["all", "under5", "f15_49"]


@pytest.mark.parametrize("number", [1, 4])
def test_a_released_store_gives_the_answers_of_its_release(tmp_path, number):
    shutil.unpack_archive(Path(__file__).parent / "stores" / f"format-{number}.zip", tmp_path)
    results, zones = peoplegrid.open(tmp_path), tmp_path / "zones.geojson"
    draws = results.draws(zones, id="id", group=GROUPS, expected=True)
    np.testing.assert_allclose(draws, np.load(tmp_path / "expected.npy"), rtol=1e-4)
    types, regions = results.store.groups.T
    assert set(regions) == set(range(len(results.store.about["labels"]["regions"])))
    is_off_map = types == len(results.store.about["labels"]["types"])
    np.testing.assert_array_equal(is_off_map, results.store.recipe.group_rows[:, IS_OFF_MAP])
    then, now = pd.read_csv(tmp_path / "summaries.csv"), results.aggregate(zones, id="id", group=GROUPS)
    exact, drawn = ["mean", "mapped_share", "extrapolated_share", "off_map"], ["q25", "q50", "q75"]
    then = then.reindex(columns=[*exact, *drawn], fill_value=0)  # format 1 has nobody off the map
    np.testing.assert_allclose(now[exact], then[exact], rtol=1e-4)
    np.testing.assert_allclose(now[drawn], then[drawn], rtol=0.02)  # NumPy may change how it draws counts


DATED = {"group": ["all", "under5", "births", "households"], "year": [2020, 2031]}


@pytest.mark.parametrize(("name", "question"), [("dated", DATED), ("stack", {})])
def test_released_known_totals_forecasts_households_and_stacks_keep_their_answers(tmp_path, name, question):
    shutil.unpack_archive(Path(__file__).parent / "stores" / "format-4-extras.zip", tmp_path)
    results, then = peoplegrid.open(tmp_path / name), np.load(tmp_path / name / "answers.npz")
    expected, people = (results.draws(tmp_path / "zones.geojson", expected=it, **question) for it in (True, False))
    np.testing.assert_allclose(expected, then["expected"], rtol=1e-4)
    np.testing.assert_allclose(people.std("draw"), then["people"].std(axis=-1), rtol=0.1)  # with drift and count noise
