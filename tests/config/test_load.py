import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from peoplegrid.config import Config
from peoplegrid.config.load import load_config
from peoplegrid.core.errors import ConfigError

BASE = "survey: {path: clusters.csv}\nexposure: {path: buildings.tif}\n"


@pytest.fixture
def load(tmp_path):
    def load(text, overrides=None, encoding="utf-8"):
        (tmp_path / "config.yaml").write_text(text, encoding=encoding)
        return load_config(tmp_path / "config.yaml", overrides)

    return load


def test_paths_are_relative_to_the_file_and_urls_are_kept(load, tmp_path):
    config = load(
        BASE + "grid: {mastergrid: ../grid.tif}\nzones: {ward: {path: 'https://example.org/w.gpkg'}}\n"
        "covariates: {height: {path: [a.tif, b.tif], divide_by: {path: c.tif}}}"
    )
    assert config.output == str(tmp_path / "results")
    assert config.survey.path == str(tmp_path / "clusters.csv")
    assert config.grid.mastergrid.path == str(tmp_path.parent / "grid.tif")
    assert config.zones["ward"].path == "https://example.org/w.gpkg"
    assert config.covariates["height"].path == [str(tmp_path / "a.tif"), str(tmp_path / "b.tif")]
    assert config.covariates["height"].divide_by.path == str(tmp_path / "c.tif")


def test_a_path_typed_on_windows(load, tmp_path):
    assert load(BASE + r"settlement: {path: data\types.tif}").settlement.path == str(tmp_path / "data" / "types.tif")


def test_the_field_and_not_yaml_decides_the_type(load):
    config = load(
        "name: NO\nseed: 010\nexposure: {column: 1.10}\nmodel: {spatial: no, priors: {slope: 1e-1}}\n"
        "survey: {path: a.csv, id: on, count: 2020-01-01, source: s, where: {code: [01, 1_0, 12:30]}}\n"
        "sources: {01: {mean: .9, sd: 0}, 1: {mean: 1, sd: 0}}\n"
        "projection: {target: 2027-01-01, surveyed: 2024, growth: {mean: 0, sd: 0}}\n"
        "settlement: null"
    )
    assert (config.name, config.seed, config.exposure.column) == ("NO", 10, "1.10")
    assert (config.model.spatial, config.model.priors.slope) == (False, 0.1)
    assert (config.survey.id, config.survey.count) == ("on", "2020-01-01")
    assert config.survey.where == {"code": ["01", "1_0", "12:30"]}
    assert list(config.sources) == ["01", "1"]
    assert config.projection.target == 2027
    assert config.settlement is None


def test_merge_keys_and_overrides(load):
    text = BASE + "model: &main {preset: textbook, spatial: no}\nvalidation: {variants: {b: {<<: *main, spatial: yes}}}"
    config = load(text, {"model": {"spatial": True}, "seed": 4})
    assert (config.validation.variants["b"].preset, config.validation.variants["b"].spatial) == ("textbook", True)
    assert (config.model.preset, config.model.spatial, config.seed) == ("textbook", True, 4)


def test_a_variant_is_the_model_but_for_its_own_keys(load):
    model = "model: {spatial: no, covariates: [], priors: {sigma: 2, intercept: {mean: 3, sd: 1}}}\n"
    variants = "validation: {variants: {a: {priors: {slope: 0.5, intercept: {sd: 4}}}, b: {covariates: null}}}"
    config = load(BASE + model + variants)
    a = "model: {spatial: no, covariates: [], priors: {sigma: 2, slope: 0.5, intercept: {mean: 3, sd: 4}}}"
    assert config.variants["a"] == load(BASE + a).model
    assert config.variants["b"] == load(BASE + model.replace("covariates: [], ", "")).model
    for dumped in (config.model_dump(), config.model_dump(exclude_unset=True)):  # as the manifest and the jobs get it
        assert Config.model_validate(dumped).variants == config.variants


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(load, encoding):
    assert load(BASE.replace("\n", "\r\n") + "name: Côte", encoding=encoding).name == "Côte"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("covariate: {}", "line 3: `covariate` is not a config key. Did you mean `covariates`?"),
        ("covariates:\n  x:\n    colum: x", "line 5: `covariates.x.colum` is not a config key. Did you mean `column`?"),
        ("validation: {variants: {a: {priors: {Slopes: 1}}}}", "Did you mean `slope`?"),
        ("seed: 1\nseed: 2", "`seed` is given twice, on lines 3 and 4"),
        ("regions: {path: a.gpkg}", "line 3: `regions.levels` is missing"),
        ("predict: {draws: many}", "line 3: `predict.draws`: it should be a valid integer"),
        ("settlement: type.tif", "`settlement`: it should hold keys, as in `{path: ...}`"),
        ("name: My map", "line 3: `name`: it starts file names, so use letters, digits and _ but no spaces."),
        ("zones: {a/b: {path: a.gpkg}}", "`zones.a/b`: it names a file"),
        ("age_sex: {groups: [under 5]}", "write a group such as under5"),
        ("seed:", "`seed`: it is empty"),
        ("validation: {folds: 1}", "`validation`: one fold leaves nothing to train on"),
        ("model:\n\tpreset: default", "line 4, is not valid YAML"),
        ("a: &a [*a]", "Check its aliases"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(20)), "Check its aliases"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(ConfigError) as error:
        load(BASE + text)
    assert message in str(error.value)


@pytest.mark.parametrize("rest", ["', colour: red}}", "'}", "' x}}"])
def test_messages_do_not_repeat_a_password(load, rest):
    with pytest.raises(ConfigError) as error:
        load(BASE + "zones: {a: {path: 'https://me:hunter2@example.org/a.gpkg" + rest)
    assert "hunter2" not in str(error.value)


def test_missing_empty_and_binary_files(load, tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        load_config(tmp_path / "none.yaml")
    with pytest.raises(ConfigError, match="holds no"):
        load("# nothing")
    with pytest.raises(ConfigError, match="UTF-8"):
        load("name: Côte", encoding="cp1252")


@pytest.mark.parametrize(
    ("survey", "date", "projection", "refusal"),
    [
        (True, None, "surveyed: 2020, target: 2025", "as `known_totals.date`"),
        (True, None, "surveyed: 2020, target: 2020", None),
        (True, "2024-03-01", "surveyed: 2020, target: 2025", None),
        (True, "counted_on", "surveyed: 2020, target: 2025", None),
        (True, "2024", None, "needs a `projection`"),
        (False, None, "target: 2025", "as `known_totals.date`"),
        (False, None, "surveyed: 2020, target: 2025", None),
        (False, "2020", "target: 2025", None),
        (False, "2019", "surveyed: 2020, target: 2025", "`projection.surveyed` is the date"),
    ],
)
def test_the_date_of_known_totals_is_asked_for_where_it_is_ambiguous(load, survey, date, projection, refusal):
    text = BASE if survey else "exposure: {path: buildings.tif}\n"
    text += f"known_totals: {{path: k.gpkg, date: {date or 'null'}}}\n"
    text += f"projection: {{{projection}, growth: {{mean: 0.02, sd: 0.01}}}}" if projection else ""
    if refusal:
        with pytest.raises(ConfigError, match=refusal):
            load(text)
    else:
        expected = {"2024-03-01": pytest.approx(2024 + 60 / 366), "2020": 2020}.get(date, date)
        assert load(text).known_totals.date == expected


def test_a_mapping_is_the_same_config_as_its_file(tmp_path, monkeypatch):
    (tmp_path / "config.yaml").write_text(
        "survey: {path: a.csv, where: {round: [1, 2], done: True}}\n"
        "exposure: {path: [b.tif, c.tif]}\n"
        "seed: 3\n"
        "projection: {target: 2027-07-01, surveyed: 2024-03-01, growth: {mean: 0.02, sd: 0.005}}\n"
    )
    dates = {"target": datetime.date(2027, 7, 1), "surveyed": datetime.datetime(2024, 3, 1, 9)}
    mapping = {
        "survey": {"path": Path("a.csv"), "where": {"round": np.array([1, 2]), "done": True}},
        "exposure": {"path": ("b.tif", tmp_path / "c.tif")},
        "seed": np.int64(3),
        "projection": dates | {"growth": {"mean": 0.02, "sd": np.float64(0.005)}},
    }
    monkeypatch.chdir(tmp_path)
    assert load_config(mapping) == load_config("config.yaml")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["config.yaml"], "a YAML file or a mapping, and not a list"),
        ({"survey": pd.DataFrame()}, "`survey` cannot be a DataFrame"),
        ({"survey": {"path": "a.csv"}, "exposure": {"path": "a.tif", "band": 0}}, "\n  `exposure.band`: it should be"),
        ({"exposure": {"path": "a.tif"}, "projection": {}}, "\n  `projection.target` is missing"),
    ],
)
def test_a_mistake_in_a_mapping_is_named_by_its_key(given, message):
    with pytest.raises(ConfigError, match=message):
        load_config(given)
