import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from peoplegrid.config import Config
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import remove, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.runner.publishing import PAGES, is_damaged, prune, publish, refuse_to_overwrite


def config(root, zone="ward", exposure="/in/buildings.tif"):
    zones = {zone: {"path": "/in/wards.gpkg"}} if zone else {}
    return Config(output=str(root), exposure={"path": str(exposure)}, validation={"folds": 0}, zones=zones)


MADE = {"model/summary.csv", "store/mean.npy", "rasters/map.tif", "zones/ward.csv", "zones/ward.gpkg", *PAGES}


def write(root, *names, text="mine"):
    for name in names:
        remove(root / name)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def build(root, names, text):
    write(root / "work/build", *names, text=text)
    write(root / "work", "prepared/prepared.json", "records/prepare.json", text=text)


def files(root):
    found = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return {name: (root / name).read_text() for name in found if not name.startswith((".peoplegrid", "work"))}


@pytest.fixture
def root(tmp_path):
    build(tmp_path, MADE, "old")
    publish(config(tmp_path))
    Layout(tmp_path).published_mark.touch()  # as the rule does
    assert files(tmp_path) == dict.fromkeys(MADE, "old") and not is_damaged(config(tmp_path))
    return tmp_path


def test_a_new_fit_replaces_all_that_came_from_the_old_one_and_nothing_else(root):
    write(
        root, "notes.txt", "zones/mine.csv", "rasters/clip/city.tif", "rasters/map.tif.aux.xml", "zones/ward.gpkg-wal"
    )
    build(root, MADE, "newer")
    assert (
        (root / "rasters/map.tif").read_text() == (root / "work/published/prepared/prepared.json").read_text() == "old"
    )
    publish(config(root))
    mine = dict.fromkeys(("notes.txt", "zones/mine.csv", "kept/rasters/clip/city.tif"), "mine")
    assert files(root) == dict.fromkeys(MADE, "newer") | mine


@pytest.mark.parametrize("name", ["zones/ward.gpkg", "store/mean.npy", "report.html"])
def test_a_result_that_is_edited_in_place_is_set_aside_and_comes_back_as_built(root, name):
    (root / name).write_text("my edit")
    write(root, f"{name}-wal")
    assert (root / "work/build" / name).read_text() == "old" and is_damaged(config(root))
    publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "old") | {f"kept/{name}": "my edit", f"kept/{name}-wal": "mine"}
    assert not is_damaged(config(root))


def test_a_new_time_alone_is_no_edit(root):
    os.utime(root / "rasters/map.tif", (10**9, 10**9))
    assert not is_damaged(config(root))
    build(root, MADE, "newer")
    publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "newer")


@pytest.mark.parametrize("step", ["shutil.copy2", "os.link", "peoplegrid.runner.publishing._rename_all"])
def test_ctrl_c_before_the_swap_leaves_the_old_results_and_what_export_needs(root, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    build(root, MADE, "newer")
    (root / "README.md").write_text("my edit")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, interrupt)
        publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "old") | {"README.md": "my edit"}
    assert (root / "work/published/prepared/prepared.json").read_text() == "old"
    publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "newer") | {"kept/README.md": "my edit"}


def test_work_may_be_on_another_file_system(root):
    if not os.access("/dev/shm", os.W_OK) or os.stat("/dev/shm").st_dev == root.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        (root / "work").symlink_to(shutil.move(root / "work", elsewhere))
        build(root, MADE, "newer")
        publish(config(root))
        assert files(root) == dict.fromkeys(MADE, "newer") and not is_damaged(config(root))
        assert (root / "work/published/prepared/prepared.json").read_text() == "newer"


def test_a_renamed_entry_loses_its_old_files_and_the_rest_is_left_alone(root):
    write(root, "rasters/clip/city.tif")
    build(root, village := {"zones/village.csv", "zones/village.gpkg"}, "newer")
    prune(config(root, "village"))
    publish(config(root, "village"))
    assert set(files(root)) == MADE - {"zones/ward.csv", "zones/ward.gpkg"} | village | {"rasters/clip/city.tif"}
    assert not (root / "work/build/zones/ward.csv").exists()


def test_a_raster_that_is_no_longer_made_goes(root):
    build(root, ["rasters/map_x10.tif"], "old")
    publish(config(root))
    remove(root / "work/build/rasters/map_x10.tif")
    publish(config(root))
    assert set(files(root)) == MADE


def test_a_deleted_result_is_noticed_and_comes_back(root):
    (root / "rasters/map.tif").unlink()
    assert is_damaged(config(root))
    publish(config(root))
    assert set(files(root)) == MADE


def test_a_file_system_without_hard_links_gets_copies(root, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    build(root, MADE, "newer")
    publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "newer")


@pytest.mark.parametrize("failing", range(1, 22, 4))
def test_a_swap_that_fails_at_any_point_leaves_the_old_results(root, monkeypatch, failing):
    rename, calls = Path.rename, iter(range(100))

    def unreliable(source, target):
        if next(calls) == failing:
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", unreliable)
    build(root, MADE, "newer")
    with pytest.raises(OSError, match="Input/output"):
        publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "old")
    assert (root / "work/published/prepared/prepared.json").read_text() == "old"
    publish(config(root))
    assert files(root) == dict.fromkeys(MADE, "newer")


def test_results_that_were_published_without_their_hashes_are_replaced(tmp_path):
    write(tmp_path, "model/summary.csv", "rasters/old.tif", "rasters/mine.tif")
    note = {"owns": ["model", "rasters"], "files": ["model/summary.csv", "rasters/old.tif"]}
    write_json(tmp_path / ".peoplegrid/steps/publish.json", note)
    build(tmp_path, MADE, "newer")
    publish(config(tmp_path))
    assert files(tmp_path) == dict.fromkeys(MADE, "newer") | {"kept/rasters/mine.tif": "mine"}


def test_results_with_no_record_of_their_publishing_are_left_alone(tmp_path):
    write(tmp_path, "model/summary.csv")
    write_json(tmp_path / ".peoplegrid/steps/fit.json", {"key": "a", "owns": ["model"], "files": None})
    with pytest.raises(ResultsError, match=r"already holds model, .* Move it away"):
        refuse_to_overwrite(config(tmp_path))


@pytest.mark.parametrize("name", ["rasters/buildings.tif", "README.md", "work/plan/mine.txt", "work/build/mine.txt"])
def test_files_of_others_are_never_overwritten(tmp_path, name):
    write(tmp_path, name)
    with pytest.raises(
        ResultsError, match=f"already holds {name.removesuffix('/buildings.tif').removesuffix('/mine.txt')},"
    ):
        refuse_to_overwrite(config(tmp_path))


@pytest.mark.parametrize("name", ["rasters/map.tif", "work/build/rasters/map.tif"])
def test_an_input_among_the_results_is_refused(root, name):
    with pytest.raises(ResultsError, match="lies where results are written"):
        refuse_to_overwrite(config(root, exposure=root / name))
