import hashlib
import logging
import zipfile

import fsspec
import numpy as np
import pytest

from peoplegrid.config import Config
from peoplegrid.config.layers import Covariate
from peoplegrid.config.sources import Source, resolved
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import Layout
from peoplegrid.core.redaction import redact
from peoplegrid.io.fetch import downloads, transfers
from peoplegrid.io.locate import locate
from peoplegrid.io.vectors import read_features
from peoplegrid.prepare.pull import local_files, pull_all
from peoplegrid.report.manifest import hash_source, write_manifest
from tests.input_files import NORTH, WEST, box, on_grid, prepared, town, write_features, write_raster

TABLE = b"id,population,area\n" + b"".join(b"%d,5,1\n" % i for i in range(3000))
HASH = hashlib.sha256(TABLE).hexdigest()


def table_at(url, **keys):
    return Config(survey={"path": url, **keys}, exposure={"column": "area"})


def content(config):
    return locate(config.survey)[0].path.read_bytes()


def cached_tables(tmp_path):
    return list((tmp_path / "cache").rglob("*.csv"))


@pytest.fixture
def url(server):
    server.files["t.csv"] = TABLE
    return f"{server.url}/t.csv"


def test_a_download_is_cached_and_then_works_offline(server, url, tmp_path):
    pull_all(config := table_at(url))
    stamps = [path.stat().st_mtime_ns for path in local_files(config.survey)]
    pull_all(config)
    assert [method for method, *_ in server.requests] == ["GET", "HEAD"]
    server.stop()
    pull_all(config)
    assert len(prepared(config, tmp_path).survey.clusters) == 3000
    assert stamps and stamps == [path.stat().st_mtime_ns for path in local_files(config.survey)]


def test_a_changed_file_is_pulled_again_and_triggers_a_rerun(server, url):
    pull_all(config := table_at(url))
    before = [path.read_bytes() for path in local_files(config.survey)]
    server.files["t.csv"] = changed = TABLE.replace(b",5,", b",6,")
    pull_all(config)
    assert content(config) == changed
    assert before != [path.read_bytes() for path in local_files(config.survey)]


def test_a_hash_pins_the_file(server, url, tmp_path):
    server.files["t.csv"] = b"changed"
    with pytest.raises(InputError, match=f"t.csv has sha256 .*, not {HASH}"):
        pull_all(config := table_at(url, sha256=HASH.upper()))
    assert not cached_tables(tmp_path)
    server.files["t.csv"] = TABLE
    pull_all(config)
    server.files["t.csv"] = b"changed"
    pull_all(config)
    assert content(config) == TABLE
    (tmp_path / "t.csv").write_text("changed")
    with pytest.raises(InputError, match="has sha256"):
        pull_all(table_at(str(tmp_path / "t.csv"), sha256=HASH))


def test_a_missing_file_is_not_retried(server):
    with pytest.raises(InputError, match=r"gone.csv \(HTTP 404\)"):
        pull_all(table_at(f"{server.url}/gone.csv"))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("fault", "message"), [(503, "HTTP 503"), ("cut", "cut")])
def test_passing_faults_are_retried_and_leave_nothing_half_written(server, url, tmp_path, fault, message):
    server.faults["t.csv"] = [fault] * (transfers.ATTEMPTS + 2)
    with pytest.raises(InputError, match=message):
        pull_all(table_at(url))
    assert not cached_tables(tmp_path)
    pull_all(table_at(url))
    assert content(table_at(url)) == TABLE


def test_credentials_reach_the_server_and_nothing_else(server, url, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    config = table_at(url.replace("://", "://ana:hunter2@") + "?token=hunter2")
    server.faults["t.csv"] = ["cut"] * transfers.ATTEMPTS
    with pytest.raises(InputError) as error:
        pull_all(config)
    pull_all(config)
    prepared(config, tmp_path)
    write_manifest(config, layout := Layout(tmp_path / "results"), {"survey": hash_source(config.survey)})
    assert server.requests[-1][2].startswith("Basic ")
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert "hunter2" not in f"{error.value} {error.value.__cause__} {caplog.text} {files}"
    assert not any(b"hunter2" in path.read_bytes() for path in files)
    manifest = read_json(layout.root / "manifest.json")
    assert [(entry["key"], entry["source"], entry["sha256"]) for entry in manifest["inputs"]] == [("survey", url, HASH)]
    assert (manifest["seed"], manifest["config"]["survey"]["path"]) == (1, url)
    assert manifest["versions"]["numpy"] == np.__version__


@pytest.mark.parametrize(
    "secret", ["s3://key:se/cr@et@bucket/a.tif", "s3://bucket/a.tif?sig=a%2Fb&x=1", "s3://u:p'w@bucket/a.tif"]
)
def test_redaction(secret):
    assert redact(f"Cannot read {secret}: gone.") == "Cannot read s3://bucket/a.tif: gone."


def test_the_manifest_follows_a_local_file(tmp_path):
    config, layout = table_at(str(path := tmp_path / "t.csv")), Layout(tmp_path)
    for data in (TABLE, b"changed"):
        path.write_bytes(data)
        write_manifest(config, layout, {"survey": hash_source(config.survey)})
        assert read_json(tmp_path / "manifest.json")["inputs"][0]["sha256"] == hashlib.sha256(data).hexdigest()


def test_a_shapefile_and_a_zip_member_by_url(server, tmp_path):
    write_features(tmp_path / "v.shp", [box(0, 0)], name=["a"])
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for part in tmp_path.glob("v.*"):
            archive.write(part, f"in/{part.name}")
    server.files = {path.name: path.read_bytes() for path in tmp_path.glob("*.*") if path.suffix != ".cpg"}
    for name in ("v.shp?key=1", "all.zip/in/v.shp?key=1"):
        features = read_features(f"{server.url}/{name}")
        assert (features["name"].iloc[0], features.area.iloc[0], features.crs.to_epsg()) == ("a", 10_000, 32633)


def test_a_glob_in_cloud_storage(tmp_path):
    store = fsspec.filesystem("memory")
    store.pipe({f"/{tmp_path.name}/{name}.csv": f"id,population,area\n{name},5,1\n".encode() for name in "ab"})
    pull_all(config := table_at(f"memory://{tmp_path.name}/*.csv"))
    store.rm(f"/{tmp_path.name}", recursive=True)
    assert list(prepared(config, tmp_path).survey.clusters["id"]) == ["a", "b"]


@pytest.mark.parametrize("role", ["covariate", "exposure"])
def test_a_huge_remote_raster_is_read_only_over_the_study_area(server, tmp_path, monkeypatch, caplog, role):
    monkeypatch.setattr(downloads, "HUGE", 2**20)
    values = np.random.default_rng(1).random((2048, 2048), "float32") + 1
    write_raster(tmp_path / "w.tif", values, west=WEST - 100_000, north=NORTH + 60_000, driver="COG", blocksize=128)
    server.files["w.tif"], server.faults["w.tif"] = (tmp_path / "w.tif").read_bytes(), ["range"]
    layer = {"path": f"{server.url}/w.tif?token=hunter2"}
    boundary = write_features(tmp_path / "b.gpkg", [box(0, 0, 10, 10)])
    changes = (
        {"covariates": {"w": layer}} if role == "covariate" else {"exposure": layer, "grid": {"boundary": boundary}}
    )
    pull_all(config := town(tmp_path, **changes))
    server.stop()
    result = prepared(config, tmp_path)
    found = result.cells.covariates[:, 0] if role == "covariate" else result.cells.exposure
    np.testing.assert_array_equal(on_grid(result, found), values[600:610, 1000:1010])
    assert server.range_bytes < values.nbytes / 10
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*.tif")) < values.nbytes / 100
    assert "hunter2" not in caplog.text


def test_paths_resolve_and_list_their_local_files(tmp_path):
    (base := tmp_path / "run [2]").mkdir()
    names = ["t1.tif", "t2.tif", "a.zip", "v.shp", "v.dbf"]
    for name in names:
        (base / name).touch()
    layer = resolved(Covariate(path=["t*.tif", "a.zip/in.tif", "absent.tif"], divide_by={"path": "v.shp"}), base)
    assert local_files(layer) == [base / name for name in names]
    assert resolved(Source(path="s3://bucket/a.tif"), base).path == "s3://bucket/a.tif"
