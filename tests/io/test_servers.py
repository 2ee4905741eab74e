"""Downloads from servers and buckets that behave as real ones do."""

import gzip
import hashlib
import itertools
import os
import socket

import numpy as np
import pyarrow.fs
import pytest
import rasterio

from peoplegrid.config.layers import Covariate
from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.geo.grid import Grid
from peoplegrid.io.fetch import buckets, downloads, transfers
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.io.fetch.tracking import files_read, size_read, update
from peoplegrid.io.locate import addresses
from peoplegrid.io.tables import read_table
from peoplegrid.io.vectors import read_features
from tests.input_files import NORTH, UTM, WEST, box, frame, on_grid, prepared, town, write_features, write_raster

TABLE = b"id,people\na,5\nb,7\n"
PAGE = b"\n<!DOCTYPE html>\n<html><body><form>Sign in</form></body></html>"
AREA = Grid(UTM, WEST, NORTH, 100, 100, 10, 10)
TALL = Grid(UTM, WEST, NORTH, 100, 100, 1000, 10)


def pull(path, **keys):
    for address in addresses(Source(path=path, **keys), refresh=True):
        update(address)


def people(path):
    pull(path)
    return [int(value) for value in read_table(path)["people"]]


def stamps(path):
    return [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files_read(path)]


@pytest.mark.parametrize("status", [202, 429, 503])
def test_a_server_that_asks_for_a_wait_gets_it(server, status):
    server.files["t.csv"], server.faults["t.csv"] = TABLE, [(status, {"Retry-After": "1"}, b'{"status": "pending"}')]
    assert people(f"{server.url}/t.csv") == [5, 7]
    assert server.times[1] - server.times[0] >= 1


def test_a_long_wait_is_reported_at_once(server):
    server.faults["t.csv"] = [(429, {"Retry-After": "3600"})]
    with pytest.raises(InputError, match="60 minutes"):
        pull(f"{server.url}/t.csv")
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((202, {"Retry-After": "soon"}, b'{"status": "pending"}'), "still being prepared"),
        ((200, {}, PAGE), "web page"),
        ((200, {"Content-Type": "text/html"}, b"<script>location = '/login'</script>"), "web page"),
    ],
)
def test_a_reply_that_is_not_the_file_is_never_cached(server, reply, message):
    server.files["t.csv"], server.faults["t.csv"] = TABLE, [reply] * transfers.ATTEMPTS
    with pytest.raises(InputError, match=message):
        pull(url := f"{server.url}/t.csv")
    assert files_read(url) == []
    server.faults.clear()
    server.headers = {"Content-Type": "text/html"}  # as PHP labels everything
    assert people(url) == [5, 7]


def test_a_sign_in_page_does_not_replace_the_cached_copy(server):
    server.files = {"t.csv": TABLE, "login": PAGE}
    pull(url := f"{server.url}/t.csv")
    server.redirects, server.headers = {"t.csv": "/login"}, {"Content-Type": "text/html"}
    assert people(url) == [5, 7]


@pytest.mark.parametrize(
    ("redirects", "headers"),
    [
        ({"get": "/t.csv.gz?signature=1"}, {}),
        ({"get": "/t.csv.gz", "t.csv.gz": "/blob"}, {}),
        ({"get": "/blob"}, {"Content-Disposition": "attachment; filename*=UTF-8''..%2F..%2Fr%C3%A9gions.csv.gz"}),
    ],
)
def test_a_file_whose_name_comes_from_the_server(server, tmp_path, redirects, headers):
    server.files = dict.fromkeys(["t.csv.gz", "blob"], gzip.compress(TABLE))
    server.redirects, server.headers = redirects, headers
    assert people(url := f"{server.url}/get?id=7") == [5, 7]
    assert files_read(url)[0].resolve().is_relative_to(downloads.folder_of(url))


@pytest.mark.parametrize(("name", "times"), [("t.csv", 1), ("t.csv.gz", 1), ("t.csv.gz", 2)])
def test_gzip_as_the_content_encoding(server, name, times):
    packed = gzip.compress(TABLE)
    server.files[name], server.headers = gzip.compress(packed) if times == 2 else packed, {"Content-Encoding": "gzip"}
    published = packed if name.endswith(".gz") else TABLE
    pull(f"{server.url}/{name}", sha256=hashlib.sha256(published).hexdigest())
    assert people(f"{server.url}/{name}") == [5, 7]


def test_a_server_without_versions(server):
    server.files["t.csv"], server.headers = TABLE, {"ETag": None}
    pull(url := f"{server.url}/t.csv")
    before = stamps(url)
    pull(url)
    assert stamps(url) == before
    server.files["t.csv"] = TABLE.replace(b"7", b"8")
    assert people(url) == [5, 8]
    server.faults["t.csv"] = [503] * transfers.ATTEMPTS
    assert people(url) == [5, 8]
    server.stop()
    assert people(url) == [5, 8]


def publish_shapefile(server, folder, name):
    write_features(folder / "v.shp", [box(0, 0)], name=[name])
    parts = [folder / f"v.{suffix}" for suffix in ("shp", "shx", "dbf", "prj", "cpg")]
    server.files = {part.name: part.read_bytes() for part in parts}
    return hashlib.sha256(b"".join(server.files.values())).hexdigest()


def test_a_changed_dbf_is_noticed(server, tmp_path):
    publish_shapefile(server, tmp_path, "old")
    pull(url := f"{server.url}/v.shp")
    before, server.requests = stamps(url), []
    pull(url)
    assert {method for method, *_ in server.requests} == {"HEAD"}
    publish_shapefile(server, tmp_path, "new")
    pull(url)
    assert list(read_features(url)["name"]) == ["new"]
    assert [file.name for file, *_ in set(stamps(url)) - set(before)] == ["v.dbf"]


@pytest.mark.parametrize("is_remote", [True, False])
def test_a_hash_covers_every_part_of_a_shapefile(server, tmp_path, is_remote):
    path = f"{server.url if is_remote else tmp_path}/v.shp"
    old, new = (publish_shapefile(server, tmp_path, name) for name in ("old", "new"))
    with pytest.raises(InputError, match=f"has sha256 {new}, not {old}"):
        pull(path, sha256=old)
    with pytest.raises(InputError, match=f"its .shp alone.*set `sha256` to {new}"):
        pull(path, sha256=hashlib.sha256(server.files["v.shp"]).hexdigest())
    pull(path, sha256=new)


@pytest.mark.parametrize("kind", ["ranges", "ignored ranges", "bucket"])
def test_a_huge_raster(s3, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(downloads, "HUGE", 2**20)
    values = np.random.default_rng(1).random((1024, 1024), "float32")
    write_raster(tmp_path / "w.tif", values, west=WEST - 50_000, north=NORTH + 30_000, driver="COG", blocksize=128)
    s3.files["open/w.tif"], s3.gives_ranges = (tmp_path / "w.tif").read_bytes(), kind != "ignored ranges"
    pull(url := "s3://open/w.tif" if kind == "bucket" else f"{s3.url}/open/w.tif")
    locate_over(Covariate(path=url), AREA)
    s3.stop()
    with rasterio.open(locate_over(Covariate(path=url), AREA)[0].path) as raster:
        np.testing.assert_array_equal(raster.read(1, window=raster.window(*AREA.bounds)), values[300:310, 500:510])
    assert (size_read(url) < values.nbytes / 10) == s3.gives_ranges


@pytest.fixture
def editions(s3, tmp_path, monkeypatch):
    """Two versions of a huge raster that have the same size, with the values of each. The first is on the server."""
    monkeypatch.setattr(downloads, "HUGE", 2**20)
    made = []
    for seed in (1, 2):
        values = np.random.default_rng(seed).random((1024, 1024), "float32")
        write_raster(tmp_path / "w.tif", values, tiled=True, blockxsize=128, blockysize=128, compress="none")
        made.append(((tmp_path / "w.tif").read_bytes(), values))
    s3.files["open/w.tif"] = made[0][0]
    return made


def clipped(url):
    with rasterio.open(locate_over(Covariate(path=url), TALL)[0].path) as raster:
        return raster.read(1, window=raster.window(*TALL.bounds))


@pytest.mark.parametrize("kind", ["web", "bucket"])
@pytest.mark.parametrize("ranges_before", [0, 3])
def test_a_raster_that_changes_between_two_ranges_is_read_again(s3, editions, kind, ranges_before):
    pull(url := "s3://open/w.tif" if kind == "bucket" else f"{s3.url}/open/w.tif")
    (old, _), (new, values) = editions
    served = itertools.chain([old] * ranges_before, itertools.repeat(new))
    s3.after_range = lambda: s3.files.update({"open/w.tif": next(served)})
    s3.after_range()
    np.testing.assert_array_equal(clipped(url), values[:1000, :10])
    assert downloads.recorded(url).version == downloads.service(url).version(url)


def test_a_raster_that_keeps_changing_is_refused_and_not_cached(s3, editions):
    pull(url := f"{s3.url}/open/w.tif")
    s3.after_range = lambda: s3.headers.update(ETag=str(s3.range_bytes))
    with pytest.raises(InputError, match="changed on its server while it was being read"):
        clipped(url)
    assert not list(downloads.folder_of(url).glob("clips/*"))


def test_a_raster_without_a_version_is_downloaded_whole_so_that_a_change_is_seen(s3, editions):
    s3.headers["ETag"] = None
    for content, values in editions:
        s3.files["open/w.tif"] = content
        pull(url := f"{s3.url}/open/w.tif")
        np.testing.assert_array_equal(clipped(url), values[:1000, :10])


def test_a_file_that_changes_while_it_comes_from_a_bucket_is_downloaded_again(s3, monkeypatch):
    monkeypatch.setattr(transfers, "CHUNK", 2)
    s3.files["open/t.csv"] = TABLE
    s3.after_range = lambda: s3.files.update({"open/t.csv": b"id,people\na,6\nb,8\n"})
    assert people("s3://open/t.csv") == [6, 8]


def test_the_ranges_of_a_file_share_one_connection(s3, editions):
    pull(url := f"{s3.url}/open/w.tif")
    s3.keeps_alive, s3.connections, s3.requests = True, 0, []
    clipped(url)
    assert len(s3.requests) > 4 and s3.connections == 1


@pytest.mark.parametrize("proxy", ["127.0.0.1:{}", "localhost:{}", "http://127.0.0.1:{}"])
@pytest.mark.parametrize("kind", ["web", "bucket"])
def test_a_proxy_needs_no_scheme(s3, monkeypatch, proxy, kind):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", proxy.format(s3.server_port))
    s3.files["open/t.csv"] = TABLE
    with socket.socket() as closed:  # it does not listen, so only the proxy can answer
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", origin := f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert people("s3://open/t.csv" if kind == "bucket" else f"{origin}/open/t.csv") == [5, 7]


@pytest.mark.parametrize(
    "refusal", [(403, "InvalidAccessKeyId"), (403, "SignatureDoesNotMatch"), (400, "ExpiredToken")]
)
def test_stale_keys_do_not_block_a_public_bucket(s3, monkeypatch, refusal):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "EXAMPLEKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "example")
    s3.files["open/t.csv"], s3.refusal_of_keys = TABLE, refusal
    assert people("s3://open/*.csv") == [5, 7]
    with pytest.raises(InputError, match="Check the URL and your credentials"):
        pull("s3://open/private.csv")


def test_a_public_bucket_needs_no_credentials(s3):
    s3.files = {"open/2024/a.csv": TABLE, "open/2024/old/b.csv": TABLE.replace(b"5", b"6"), "open/2024/c.txt": b""}
    assert people("s3://open/2024/*.csv") == [5, 7]
    assert people("s3://open/**/*.csv") == [5, 7, 6, 7]
    s3.files["open/2024/a.csv"] = TABLE.replace(b"5", b"9")
    assert people("s3://open/2024/*.csv") == [9, 7]
    assert all(name.startswith("open") and signature is None for _, name, signature in s3.requests)
    with pytest.raises(InputError, match="does not exist"):
        pull("s3://open/absent.csv")
    s3.faults["open"] = [(403, {}, b"<Error><Code>AccessDenied</Code></Error>")] * 2  # with any keys, and without
    with pytest.raises(InputError, match="access is denied"):
        pull("s3://open/private/*.csv")


def test_credentials_in_the_environment_sign_requests(s3, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "EXAMPLEKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "example")
    s3.files, s3.headers = {"own": b"", "own/t.csv": TABLE}, {"x-amz-bucket-region": "af-south-1"}
    assert people("s3://own/t.csv") == [5, 7]
    assert "EXAMPLEKEY" in s3.requests[-1][2] and "af-south-1" in s3.requests[-1][2]


def test_a_key_in_a_bucket_url_is_neither_sent_nor_shown(s3):
    with pytest.raises(InputError, match=r"^s3://own/t\.csv has a key"):
        pull("s3://key:se/cret@own/t.csv")
    assert s3.requests == []


@pytest.mark.parametrize("name", ["a.tif", "a.parquet"])
def test_a_damaged_file_that_is_read_in_part(s3, monkeypatch, name):
    monkeypatch.setattr(downloads, "HUGE", 100)
    s3.files[f"open/{name}"] = b"PAR1" + b"\xff" * 1000 + b"\x10\0\0\0PAR1"
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        locate_over(Covariate(path=f"s3://open/{name}"), AREA)


def test_the_search_for_instance_credentials_is_off_before_a_client_is_made(s3, monkeypatch):
    monkeypatch.setattr(pyarrow.fs, "S3FileSystem", lambda **_: os.environ.get("AWS_EC2_METADATA_DISABLED"))
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert buckets._s3_client("open", s3.url) == "true"


def test_the_cached_files_serve_while_a_bucket_is_down(s3):
    s3.files["open/a.csv"] = TABLE
    pull(url := "s3://open/*.csv")
    before = stamps(url)
    s3.faults["open"] = [503] * transfers.ATTEMPTS
    assert people(url) == [5, 7]
    s3.stop()
    assert people(url) == [5, 7]
    assert stamps(url) == before


def publish_buildings(server, folder, name, columns, covering=True):
    """One building in each cell of ten rows, sorted from west to east, with a bulky attribute."""
    shapes = [box(row + 0.4, col + 0.4, 0.2, 0.2) for col in columns for row in range(10)]
    noise = np.random.default_rng(1)
    features = frame(shapes, UTM, notes=[noise.bytes(500).hex() for _ in shapes]).to_crs("OGC:CRS84")
    features.to_parquet(folder / name, write_covering_bbox=covering, row_group_size=100)
    server.files[f"open/{name}"] = (folder / name).read_bytes()


def test_a_geoparquet_collection_is_read_only_over_the_study_area(s3, tmp_path):
    publish_buildings(s3, tmp_path, "west.parquet", range(-400, 4))
    publish_buildings(s3, tmp_path, "middle.parquet", range(4, 8), covering=False)
    publish_buildings(s3, tmp_path, "far.parquet", range(900, 1300), covering=False)
    pull(url := "s3://open/*.parquet")
    result = prepared(town(tmp_path, covariates={"buildings": {"path": url, "missing": "zero"}}), tmp_path)
    np.testing.assert_array_equal(on_grid(result, result.cells.covariates[:, 0]), np.tile([1] * 8 + [0] * 2, (10, 1)))
    assert s3.range_bytes < sum(map(len, s3.files.values())) / 10


def test_a_distance_sees_features_beyond_the_study_area(s3, tmp_path):
    publish_buildings(s3, tmp_path, "east.parquet", [50])
    result = prepared(
        town(tmp_path, covariates={"d": {"path": "s3://open/*.parquet", "measure": "distance"}}), tmp_path
    )
    np.testing.assert_allclose(on_grid(result, result.cells.covariates[:, 0])[0, 0], 4990, rtol=2e-3)


def test_a_cell_on_the_boundary_keeps_all_its_features(s3, tmp_path):
    publish_buildings(s3, tmp_path, "a.parquet", range(10))
    boundary = write_features(tmp_path / "b.gpkg", [box(0, 0.95, 9, 8.1)])
    buildings = {"path": "s3://open/*.parquet", "missing": "zero"}
    result = prepared(town(tmp_path, grid={"boundary": boundary}, covariates={"buildings": buildings}), tmp_path)
    assert result.cells.covariates[:, 0].tolist() == [1] * 90
