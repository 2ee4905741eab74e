from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import yaml

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.config.load import load_config
from peoplegrid.core.errors import InputError
from peoplegrid.core.layout import Layout
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.prepare.stage import prepare

WEIGHTED = {"weight": "weight", "stratum": "stratum"}


def config_like(results, folder, **keys):
    """A config in another folder, with the same layers, and no results unless `keys` name them."""
    content = load_config(results.parent / "config.yaml").model_dump(mode="json", exclude_unset=True)
    content |= {"output": "results", "age_sex": None} | keys
    (folder / "config.yaml").write_text(yaml.safe_dump({key: value for key, value in content.items() if value}))
    return folder / "config.yaml"


def prepared_survey(config):
    layout = Layout(config.parent / "results")
    prepare(load_config(config), layout)
    return Prepared.load(layout.prepared)


@pytest.fixture(scope="module")
def frame(demo_results):
    return peoplegrid.areas(demo_results, people=400)[["id", "geometry"]]


def test_a_first_round_with_counts_added_is_a_survey(demo_results, tmp_path):
    config, path = config_like(demo_results, tmp_path, survey={"path": "counted.gpkg"} | WEIGHTED), tmp_path / "s.gpkg"
    assert main(["design", str(config), "--clusters", "100", "-o", str(path)]) == 0
    sample, reserves = gpd.read_file(path), gpd.read_file(tmp_path / "s_reserves.gpkg")
    assert list(sample) == ["id", "weight", "stratum", "reserve", "geometry"]
    assert (len(sample), len(set(reserves["id"]) - set(sample["id"]))) == (100, 10)
    assert (sample.stratum == "unsettled").sum() >= 5
    widths = pd.read_csv(tmp_path / "s_forecast.csv").pivot(index="clusters", columns="zone", values="relative_width")
    assert list(widths.index) == [25, 50, 75, 100, 150, 200] and (widths.diff()[1:] < 0).all(axis=None)

    sample.assign(population=np.arange(100) * (sample.stratum != "unsettled")).to_file(tmp_path / "counted.gpkg")
    prepared = prepared_survey(config)
    clusters = prepared.survey.clusters
    assert clusters.weight @ clusters.exposure == pytest.approx(prepared.cells.exposure.sum(), rel=0.1)


def test_strata_are_a_column_of_the_frame_or_else_a_level_of_regions(demo_results, tmp_path, capsys):
    config, wards = config_like(demo_results, tmp_path, survey=None), demo_results.parent / "inputs/wards.gpkg"
    frame = peoplegrid.areas(demo_results, people=400, within=wards, id="district").query("kind != 'outside'")
    frame[["id", "within", "geometry"]].to_file(tmp_path / "frame.gpkg")
    held = frame["within"].value_counts()
    for strata in ("within", "district"):
        options = f"--frame {tmp_path}/frame.gpkg --strata {strata} --at-least 6 --cost-per-cluster 250 --budget 25000"
        assert main(["design", str(config), *options.split(), "-o", str(tmp_path / "s.gpkg")]) == 0
        assert "Expected cost of the clusters: 25,000" in capsys.readouterr().out
        sample, reserves = gpd.read_file(tmp_path / "s.gpkg"), gpd.read_file(tmp_path / "s_reserves.gpkg")
        sizes = sample.stratum.value_counts()[held.index]
        assert sizes.sum() == 100 and (sizes >= held.clip(upper=6)).all()
        assert set(reserves.stratum) == set(held.index[sizes < held])
        for table in (sample, reserves):
            assert list(table.stratum) == list(frame.set_index("id").loc[table["id"], "within"])


def test_an_aimed_round_joins_the_earlier_one(demo_results, frame, tmp_path):
    districts = pd.read_csv(demo_results / "zones/district.csv", dtype={"id": str}).set_index("id")
    aim, zones = districts["mean"].idxmax(), demo_results / "zones/district.gpkg"
    options = {"frame": frame, "zones": zones, "aim": [aim], "output": tmp_path / "s.gpkg"}
    sample = peoplegrid.design(demo_results.parent / "config.yaml", 30, **options)
    assert (sample.clusters.stratum == aim).sum() >= 26 and sample.probabilities.min() > 0
    np.testing.assert_allclose(sample.clusters.weight, 1 / sample.probabilities[sample.clusters["id"]])
    widths = sample.forecast.pivot(index="zone", columns="clusters", values="width")
    np.testing.assert_allclose(widths[0], (districts.q975 - districts.q025)[widths.index], rtol=0.02)
    assert (widths[30] / widths[0]).idxmin() == aim

    joined = gpd.read_file(tmp_path / "s_joined.gpkg")
    assert joined.is_new.sum() == 30 == joined.population.isna().sum()
    joined.assign(population=joined.population.fillna(400)).to_file(tmp_path / "s_joined.gpkg")
    prepared = prepared_survey(config_like(demo_results, tmp_path, survey={"path": "s_joined.gpkg"} | WEIGHTED))
    clusters = prepared.survey.clusters
    assert clusters.weight @ clusters.exposure == pytest.approx(prepared.cells.exposure.sum(), rel=0.2)
    with pytest.raises(InputError, match="may hold counts"):
        sample.write(tmp_path / "s.gpkg")


def test_a_unit_that_is_drawn_again_is_counted_once(demo_results, frame, tmp_path):
    frame[::2].assign(population=np.arange(len(frame[::2])) + 300).to_file(tmp_path / "first.gpkg")
    sample = peoplegrid.design(config_like(demo_results, tmp_path, survey={"path": "first.gpkg"}), 60, frame=frame)
    assert (sample.clusters.counted_before == sample.clusters["id"].isin(frame["id"][::2])).all()
    assert sorted(sample.joined["id"]) == sorted({*frame["id"][::2], *sample.clusters["id"]})
    assert sample.joined.weight.sum() == pytest.approx(len(frame), rel=0.1)


def test_a_field_table_with_unreached_and_excluded_areas_is_joined(demo_results, frame, tmp_path):
    frame.rename(columns={"id": "ea"}).to_file(tmp_path / "frame.gpkg")
    survey = {"id": "ea", "frame": {"path": "frame.gpkg"}, "reached": "reached"} | WEIGHTED
    config = config_like(demo_results, tmp_path, survey=survey | {"path": "first.csv"})
    first = peoplegrid.design(config, 150, strata="province")
    assert set(first.probabilities.index) == set(frame["id"])
    rows = pd.concat([first.clusters, first.reserves], ignore_index=True).rename(columns={"id": "ea"})
    rows["reached"] = (rows.index % 2 == 0) | (rows.stratum != rows.stratum[0])
    rows["population"] = (300 + rows.index).where(rows.reached)
    rows.drop(columns="geometry").to_csv(tmp_path / "first.csv", sep=";", decimal=",", index=False)
    survey["exclude"] = {rows.ea[0]: "flooded"}
    missed = {rows.ea[0], *rows.ea[~rows.reached]}

    config = config_like(demo_results, tmp_path, survey=survey | {"path": "first.csv"})
    second = peoplegrid.design(config, 100, reserves=1000, output=tmp_path / "s.gpkg")
    assert set(second.probabilities.index[second.probabilities == 0]) == missed
    assert not missed & set(second.clusters["id"]) and not set(rows.ea) & set(second.reserves["id"])
    joined, reserves = (gpd.read_file(tmp_path / f"s_joined{ending}.gpkg") for ending in ("", "_reserves"))
    assert set(joined.ea[~joined.is_new]) == set(rows.ea)
    assert set(joined.stratum[joined.ea.isin(missed)]) == {rows.stratum[0]}
    assert joined.weight[joined.reserve == 0].sum() == pytest.approx(len(frame), rel=0.03)

    joined = pd.concat([joined, reserves[:5]], ignore_index=True)
    joined.loc[joined.is_new, ["reached", "population"]] = ["yes", "400"]  # the columns of a CSV are text
    joined.to_file(tmp_path / "both.gpkg")
    config = config_like(demo_results, tmp_path, survey=survey | {"path": "both.gpkg"})
    clusters = prepared_survey(config).survey.clusters
    assert len(clusters) == len(joined) - len(missed)
    assert clusters.weight.sum() == pytest.approx(len(frame), rel=0.03)


def test_unreached_areas_are_avoided_in_another_frame(demo_results, frame, tmp_path):
    first = frame[::6].assign(population=400, reached=np.arange(len(frame[::6])) % 4 > 0)
    first.to_file(tmp_path / "first.gpkg")
    config = config_like(demo_results, tmp_path, survey={"path": "first.gpkg", "reached": "reached"})
    sample = peoplegrid.design(config, 150, output=tmp_path / "s.gpkg")
    assert (gpd.read_file(tmp_path / "s_joined.gpkg").reached == 0).sum() == (~first.reached).sum()
    drawn = pd.concat([sample.clusters, sample.reserves]).geometry.to_numpy()
    missed = first.geometry[~first.reached].to_numpy()[:, None]
    shared = shapely.area(shapely.intersection(missed, drawn))
    assert (shared < 0.5 * np.minimum(shapely.area(missed), shapely.area(drawn))).all()

    first.set_geometry(first.geometry.where(first.reached)).to_file(tmp_path / "first.gpkg")
    with pytest.raises(InputError, match=r"first\.gpkg, feature 1 .* not counted and has no place"):
        peoplegrid.design(config, 5)


@pytest.mark.parametrize("is_frame_of_the_rest", [False, True])
def test_a_first_round_in_one_part_of_the_map_stands_for_that_part(demo_results, frame, tmp_path, is_frame_of_the_rest):
    x = frame.representative_point().x
    is_west = x < x.quantile(0.4)
    frame[is_west][::2].assign(population=400).to_file(tmp_path / "first.gpkg")
    config = config_like(demo_results, tmp_path, survey={"path": "first.gpkg"})
    joined = peoplegrid.design(config, 80, frame=frame[~is_west] if is_frame_of_the_rest else frame).joined
    found = joined.weight.groupby(joined["id"].isin(frame["id"][is_west])).sum()
    np.testing.assert_allclose(found, is_west.value_counts().sort_index(), rtol=0.15)


def test_a_budget_and_names_that_look_like_markup(demo_results, frame, tmp_path):
    named = frame.assign(code='<b>"é" & \x07' + frame["id"], travel=np.resize([50, 150], len(frame)))
    options = {"frame": named, "id": ["code"], "cost_per_cluster": "travel", "cost_per_person": 0.1, "population": 1e5}
    config = config_like(demo_results, tmp_path, survey=None)
    for _ in range(2):  # files that nobody has changed are replaced
        sample = peoplegrid.design(config, budget=3000, output=tmp_path / "s.gpkg", **options)
    cost = sample.forecast.cost[sample.forecast.clusters == len(sample.clusters)].iloc[0]
    assert 2800 < cost <= 3000
    marks = ElementTree.parse(tmp_path / "s.kml").findall(".//{*}Placemark")
    ids = pd.concat([sample.clusters["id"], sample.reserves["id"]])
    assert [mark.find("{*}name").text for mark in marks] == list(ids.str.replace("\x07", ""))
    assert not any("<b>" in mark.find("{*}description").text for mark in marks)
    shapes = gpd.read_file(tmp_path / "s.kml", layer="Clusters").geometry.to_numpy()
    assert shapely.hausdorff_distance(shapes, sample.clusters.to_crs(4326).geometry.to_numpy()).max() < 1e-6


def test_what_cannot_be_drawn_is_explained(demo_results, frame, tmp_path):
    config = config_like(demo_results, tmp_path, survey=None)
    twice = pd.concat([frame, frame.assign(id="B" + frame["id"])], ignore_index=True)
    for options, message in [
        ({"clusters": None}, "size of the survey"),
        ({"clusters": 10**6}, "only .* units"),
        ({"clusters": None, "budget": 0.5}, "pays for no cluster"),
        ({"cost_per_person": 1}, "rough total"),
        ({"aim": "Atlantis"}, "names Atlantis"),
        ({"frame": twice}, "overlap"),
        ({"frame": frame[:0]}, "has no units"),
        ({"frame": frame.assign(id="same"), "id": "id"}, "duplicate ids"),
        ({"frame": frame.set_geometry(frame.representative_point())}, "not a polygon"),
        ({"at_least": 3}, "give `strata` too"),
        ({"strata": "county"}, "neither a column .* province, district"),
        ({"strata": "side", "frame": frame.assign(side=[None, *frame["id"][1:]])}, "feature 0.* `side` is empty"),
        ({"strata": "district"}, "minimum of 2 takes .* lower `at_least`"),
        ({"strata": "district", "clusters": None, "budget": 5}, "minimum of 2 takes"),
        ({"strata": "district", "clusters": 100, "reserves": 2}, "strata needs a reserve"),
        ({"output": tmp_path / "s.csv"}, r"\.gpkg"),
    ]:
        with pytest.raises(InputError, match=message):
            peoplegrid.design(config, **{"clusters": 5, "frame": frame} | options)
