"""A survey of enumeration areas that leaves out one region, from its files to its verdict, tables and export."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import peoplegrid
from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import ResultsError
from peoplegrid.model import calibration
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.plan import plan
from peoplegrid.prepare.prepared import FRAME_LAYER
from peoplegrid.prepare.survey.response import response_by_stratum
from peoplegrid.public_copy.export import export
from tests.input_files import box, write_features, write_raster
from tests.report.helpers import note_of, reported

# Areas of 1, 4 or 16 cells that all hold about 300 people, so that small ones are dense. No layer shows that.
RNG = np.random.default_rng(0)
AREAS = [
    (row + down, col + across, side)
    for row in range(0, 60, 4)
    for col in range(0, 60, 4)
    for side in [RNG.choice([1, 2, 4], p=[0.1, 0.4, 0.5])]
    for down in range(0, 4, side)
    for across in range(0, 4, side)
]
TABLE = pd.DataFrame(AREAS, columns=["row", "col", "side"]).assign(
    population=RNG.poisson(300 * RNG.lognormal(0, 0.15, len(AREAS)))
)
TABLE["id"] = [f"EA{number}" for number in TABLE.index]
SHAPES = np.array([box(row, col, side, side) for row, col, side in AREAS])
DRAWN = TABLE[TABLE.col < 40].sample(130, random_state=0)


def fielded(folder, frame=TABLE.index):
    DRAWN.assign(done=np.arange(130) >= 10)[["id", "population", "done"]].to_csv(folder / "counts.csv", index=False)
    regions = write_features(folder / "r.gpkg", [box(0, col, 66, 20) for col in (0, 20, 40)], name=["a", "b", "far"])
    areas = write_features(folder / "f.gpkg", SHAPES[frame], id=TABLE.id[frame].to_numpy())
    return {
        "survey": {"path": "counts.csv", "frame": {"path": areas}, "reached": "done"},
        "exposure": {
            "path": write_raster(folder / "e.tif", np.random.default_rng(1).integers(8, 13, (66, 60)).astype("f4"))
        },
        "regions": {"path": regions, "levels": ["name"]},
        "zones": {"region": {"path": regions, "id": "name"}},
        "model": {"method": "approximate"},
        "predict": {"draws": 400},
        "validation": {"folds": 0},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fielded")
    return reported(folder / "config.yaml", fielded(folder))


def test_the_model_learns_from_the_frame_and_marks_the_land_outside_it(run):
    results = peoplegrid.open(run[1].root)
    assert pd.read_csv(run[1].model / "screening.csv", index_col="layer").gain[FRAME_LAYER] > 0.5
    table = results.aggregate(gpd.GeoSeries([*SHAPES[TABLE.col < 40], box(60, 0, 6, 60)], crs=results.store.grid.crs))
    assert np.median(np.abs(table["mean"][:-1] / TABLE.population[TABLE.col < 40].to_numpy() - 1)) < 0.2
    assert table.extrapolated_share.iloc[-1] == 1 and table.extrapolated_share[:-1].mean() < 0.05


def test_the_verdict_and_the_report_give_the_frame_the_response_and_the_unvisited_region(run):
    findings = {one.question: one for one in peoplegrid.open(run[1].root).verdict.findings}
    assert "counted in far." in findings["Was every region visited?"].answer
    assert "Of 130 clusters that were drawn, 120" in findings["Were the clusters that were drawn counted?"].answer
    assert findings["Does the frame cover the map?"].grade == "caution"
    assert f"<td>{len(TABLE) * DRAWN.population[10:].mean():,.0f}</td>" in (run[1].root / "report.html").read_text()


def test_zone_tables_count_clusters_and_name_unvisited_regions_but_an_export_only_names_them(run, tmp_path):
    export(run[1].root, tmp_path / "public")
    own, public = (
        pd.read_csv(root / "zones/region.csv", index_col="id") for root in (run[1].root, tmp_path / "public")
    )
    assert own.clusters.tolist() == [(DRAWN.col[10:] // 20 == number).sum() for number in range(3)]
    assert "clusters" not in public
    for table in (own, public):
        assert table.note.fillna("").tolist() == ["", "", "100% of its people live where the survey did not go (far)"]


def test_an_exports_methods_note_gives_the_frame_a_rounded_response_and_the_unvisited_region(run, tmp_path):
    export(run[1].root, tmp_path / "public")
    note = note_of(tmp_path / "public")
    assert f"frame has {len(TABLE):,} areas" in note and "120 counted clusters" in note
    assert "is about 92%." in note and "130" not in note  # 120 of 130 is 92.3%, and one cluster moves it by 0.8
    assert "rest on the other regions: far." in note and "were widened by a lognormal factor" in note
    assert "log of the total exposure of the enumeration area that holds the cell" in note
    assert "approximated by expectation propagation" in note and "No-U-Turn" not in note
    assert "Reserve" not in note and "were unequal" not in note
    assert "survey.frame" not in note and "Count some" not in note and "survey.frame" in note_of(run[1].root)


def test_reserves_and_unequal_probabilities_are_disclosed(tmp_path):
    content, number = fielded(tmp_path), np.arange(130)
    counts = pd.read_csv(tmp_path / "counts.csv").assign(reserve=(number >= 123) * 1, w=1 + number % 2)
    counts.to_csv(tmp_path / "counts.csv", index=False)
    content["survey"]["weight"] = "w"
    _, layout = reported(tmp_path / "config.yaml", content | {"credits": {"exposure": "Roofs of <2020>."}})
    assert "<td>123</td><td>113</td><td>92%</td><td>7</td>" in (layout.root / "report.html").read_text()
    export(layout.root, tmp_path / "public")
    note = note_of(tmp_path / "public")
    assert "Reserve clusters were counted as substitutes" in note and "probabilities were unequal" in note
    assert "Exposure Roofs of <2020>. A raster" in note and "Source not recorded: survey, frame, regions." in note


def test_reserves_are_counted_by_stratum_even_if_one_stratum_is_lost():
    rows = pd.DataFrame({"id": list("abcdefghi"), "s": list("xxxxxyyzz"), "reserve": [0, 0, 0, 1, 2, 0, 0, 0, 0]})
    is_counted = np.array([1, 0, 0, 1, 1, 1, 0, 0, 0], bool)
    strata = response_by_stratum(rows, is_counted, SurveyConfig(path="survey.csv", stratum="s"))
    assert strata.reserves.tolist() == [2, 0, 0]


def test_only_the_unvisited_regions_interval_widens(run, tmp_path, monkeypatch):
    config, layout = run
    zones = gpd.read_file(layout.zones / "region.gpkg", layer="region")[["geometry"]]
    wide = np.log(peoplegrid.open(layout.root).draws(zones, expected=True))
    monkeypatch.setattr(calibration, "UNVISITED_SD", 0.0)
    other = type(layout)(tmp_path, tmp_path / "work")
    other.model, other.prepared = layout.model, layout.prepared
    plan(config, other)
    assemble(config, other, 1)
    added = (wide - np.log(peoplegrid.open(tmp_path).draws(zones, expected=True))).std("draw")
    np.testing.assert_allclose(added, [0, 0, 0.2], atol=0.02)


def test_a_frame_that_is_only_the_sample_is_not_exported(tmp_path):
    _, layout = reported(tmp_path / "config.yaml", fielded(tmp_path, DRAWN.index))
    with pytest.raises(ResultsError, match=r"`survey\.frame` show which places are clusters"):
        export(layout.root, tmp_path / "public")
