"""The sampling frame, and clusters that were drawn from it and not counted."""

import numpy as np
import pandas as pd
import pytest

from peoplegrid.core.errors import InputError
from peoplegrid.model.weights import expansion_estimate
from peoplegrid.prepare.prepared import FRAME_LAYER
from peoplegrid.report.fieldwork import response
from tests.input_files import box, prepared, town, write_features, write_raster, write_text

EXPOSURE = np.random.default_rng(0).integers(1, 9, (20, 24)).astype("f4")
AREAS = [
    box(row, col, 2, 2) for row in range(0, 20, 2) for col in range(0, 20, 2)
]  # the last four columns are not in it
IDS = [f"{number:03}" for number in range(100)]


def framed(folder, rows, frame=AREAS, **keys):
    ids, half = IDS[: len(frame)], ["north", "south"]
    path = write_features(folder / "f.gpkg", frame, ea=ids, half=[half[int(one) // 50] for one in ids], population=7)
    survey = {"path": write_text(folder / "s.csv", rows), "frame": {"path": path, "id": "ea"}} | keys
    return prepared(town(folder, survey=survey, exposure={"path": write_raster(folder / "e.tif", EXPOSURE)}), folder)


def table(columns="", values=lambda number: ""):
    return f"id,population{columns}\n" + "".join(f"{IDS[n]},{50 + n}{values(n)}\n" for n in range(0, 100, 5))


def test_a_table_of_ids_and_counts_takes_its_outlines_and_strata_from_the_frame(tmp_path):
    result = framed(tmp_path, table(), stratum="half")
    clusters, cells, in_areas = (
        result.survey.clusters,
        result.cells,
        EXPOSURE[:, :20].reshape(10, 2, 10, 2).sum(axis=(1, 3)),
    )
    np.testing.assert_allclose(clusters.exposure, in_areas.ravel()[::5])
    assert (
        clusters["count"].tolist() == list(range(50, 150, 5))
        and clusters.stratum.tolist() == ["north"] * 10 + ["south"] * 10
    )
    assert result.frame.size == 100 and (result.frame.lacks(cells.row, cells.col, 24) == (cells.col >= 20)).all()
    inside = cells.take(cells.col < 20)
    layer = inside.covariates[:, result.labels.columns.index(FRAME_LAYER)]
    assert len(np.unique(layer)) == 4  # one class for every five clusters
    assert np.corrcoef(layer, np.log(in_areas[inside.row // 2, inside.col // 2]))[0, 1] > 0.9


def test_an_id_that_the_frame_lacks_and_a_missing_count_get_their_remedies(tmp_path):
    with pytest.raises(InputError, match=r"row 22 \('x7'\).*no outline in .*f\.gpkg has this `ea`"):
        framed(tmp_path, table() + "x7,4\n")
    with pytest.raises(InputError, match=r"`population` is missing.*`survey\.reached`"):
        framed(tmp_path, table() + "001,\n")


def test_the_weight_of_unreached_and_excluded_clusters_is_shared_within_their_stratum(tmp_path):
    rows = table(",w,done,reserve", lambda n: f",{4 if n < 50 else 6},{'no' if n in (0, 5, 10, 15, 20) else 'Yes'},")
    rows = rows.replace("000,50,", "000,,") + "001,80,4,yes,1\n"  # a reserve stands in for one of them
    result = framed(tmp_path, rows, weight="w", stratum="half", reached="done", exclude={"025": "flooded"})
    weights = result.survey.clusters.groupby("stratum").weight.agg(["sum", "size"])
    assert weights.to_numpy().tolist() == [[40, 5], [60, 10]]
    north, south = result.response
    assert (north["drawn"], north["counted"], north["rate"], south["rate"]) == (10, 4, 0.4, 1)
    found = response(result.response)
    assert found.grade == "caution" and "76%" in found.answer and "under half in north" in found.answer
    assert not any(character.isdigit() for character in found.withheld().answer)


def test_the_large_weight_of_an_empty_area_that_was_missed_does_not_pass_to_the_others(tmp_path):
    rows = table(",w,done", lambda n: ",500,no" if n == 0 else ",4,yes")
    weights = framed(tmp_path, rows, weight="w", reached="done").survey.clusters.weight
    assert weights.sum() == pytest.approx(4 * 20)


def test_a_stratum_with_no_count_gives_its_weight_to_the_others_and_fails(tmp_path):
    rows = table(",w,done", lambda n: f",{7 if n < 50 else 3},{int(n >= 50)}")
    result = framed(tmp_path, rows, weight="w", stratum="half", reached="done")
    assert result.survey.clusters.weight.sum() == pytest.approx(100) and response(result.response).grade == "fail"


@pytest.mark.parametrize("unit", [1, 1000, None])
def test_the_expansion_estimate_is_unbiased_and_its_interval_holds(unit):
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.5, 5000)
    people, found = rng.poisson(100 * size * rng.lognormal(0, 0.3, 5000)), []
    chance = size / size.sum() if unit else np.full(5000, 1 / 5000)
    for _ in range(200):
        chosen = rng.choice(5000, 150, p=chance)
        clusters = pd.DataFrame({"id": chosen} | ({"weight": unit / (150 * chance[chosen])} if unit else {}))
        found.append(expansion_estimate(clusters, people[chosen], 5000))
    found = pd.DataFrame(found)
    assert found.estimate.mean() == pytest.approx(people.sum(), rel=0.01)
    assert 0.9 < ((found.q025 < people.sum()) & (people.sum() < found.q975)).mean() < 0.99
    if unit == 1:
        assert found.estimate.iloc[-1] == pytest.approx(clusters.weight @ people[chosen])
