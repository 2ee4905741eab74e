import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from peoplegrid.age_sex.places import densities
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.model.stan.sampling import write_draws
from peoplegrid.prepare.prepared import Survey
from peoplegrid.public_copy.tables import write_tables
from tests.support import configured, make_country

CLUSTERS = pd.DataFrame(
    {"count": 173, "exposure": 41.0, "type": [0] * 29 + [1], "source": ["census"] * 29 + ["Kofa village"]}
)
COUNTRY = replace(make_country(), survey=Survey(CLUSTERS, None))
FACTS = {"clusters": 30, "people": 5190, "date": None, "empty_clusters": 0, "unmapped_share": 0.0, "design_based": None}


@pytest.fixture
def source(tmp_path):
    layout, names = Layout(tmp_path / "results"), ["census", "Kofa village"]
    write_json(layout.model / "survey.json", FACTS | {"largest": "Kofa"})
    for name in ("summary", "priors"):
        table = pd.DataFrame({"parameter": ["intercept", *(f"log_coverage[{name}]" for name in names)], "q025": 0.5})
        table.to_csv(layout.model / f"{name}.csv", index=False)
    draws, axis = {"log_coverage": np.arange(24.0).reshape(2, 6, 2)}, "log_coverage_of"
    groups = {"posterior": draws, "sample_stats": {"lp": np.ones((2, 6))}}
    write_draws(layout.model / "draws.nc", groups, {axis: names}, {"log_coverage": [axis]})
    hashes = {"survey": "shared", "regions": "shared", "exposure": "own"}
    inputs = [{"key": key, "bytes": 1, "sha256": value, "source": "Kofa.gpkg"} for key, value in hashes.items()]
    write_json(layout.root / "manifest.json", {"inputs": inputs, "seed": 1, "versions": {}})
    return layout


def test_a_source_with_one_cluster_is_named_nowhere_nor_is_a_file_that_holds_the_survey_hashed(source, tmp_path):
    sources = {name: {"mean": 0.9, "sd": 0.1} for name in ("census", "Kofa village")}
    config = configured(survey={"path": "survey.csv", "source": "source"}, sources=sources)
    write_tables(config, COUNTRY, source, public := Layout(tmp_path / "public"))
    assert not any(b"Kofa" in path.read_bytes() for path in public.root.rglob("*.*"))
    assert pd.read_csv(public.model / "summary.csv").parameter.tolist() == ["intercept", "log_coverage[census]"]
    with xr.open_dataset(public.model / "draws.nc", group="posterior") as draws:
        np.testing.assert_array_equal(draws.log_coverage.sel(log_coverage_of="census").values.ravel(), range(0, 24, 2))
    assert [entry["key"] for entry in read_json(public.root / "manifest.json")["inputs"]] == ["exposure"]


def test_with_no_map_only_the_pyramid_of_the_whole_area_is_published(source, tmp_path):
    (source.root / "age_sex").mkdir()
    pyramids = pd.DataFrame({"region": ["all", "east"], "type": ["all", "urban"], "mean": 0.5})
    pyramids.to_csv(source.root / "age_sex/pyramid.csv", index=False)
    for cells, regions in ((COUNTRY.cells, ["all", "east"]), (None, ["all"])):
        write_tables(configured(), replace(COUNTRY, cells=cells), source, Layout(tmp_path / "public"))
        assert pd.read_csv(tmp_path / "public/age_sex/pyramid.csv").region.tolist() == regions
        shutil.rmtree(tmp_path / "public")


def test_only_the_size_of_the_survey_is_published_and_its_people_are_rounded(source, tmp_path):
    write_tables(configured(), COUNTRY, source, public := Layout(tmp_path / "public"))
    assert read_json(public.model / "survey.json") == {"clusters": 30, "people": 5200, "date": None}
    assert not (public.model / "priors.csv").exists()


def test_the_rough_densities_are_not_the_exact_ones_of_the_clusters():
    many, one = np.abs(densities(COUNTRY) / (173 / 41) - 1)
    assert 1e-4 < many < 0.05 and 1e-4 < one < 0.25
