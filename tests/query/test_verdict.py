import pytest

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.files import write_json
from tests.query.support import box, frame, judged, verdict_of

ZONES = frame(box(0, 0, 70, 120), box(-90, 0, -80, 10))


@pytest.mark.parametrize(
    ("grade", "headline"), [("fail", "Do not plan"), ("untested", "Not validated"), ("caution", "Use with care")]
)
def test_the_command_warns_of_a_run_that_did_not_pass(results, tmp_path, capsys, grade, headline):
    ZONES.to_file(zones := tmp_path / "zones.gpkg")
    assert main(["zones", str(judged(results, tmp_path / "run", grade)), str(zones)]) == 0
    said = capsys.readouterr()
    assert f"Warning: {headline}" in said.err and "Half of the counts" in said.err
    assert ("do not plan" in said.out) == (grade == "fail")


def test_a_run_that_passed_opens_quietly(results, tmp_path, caplog):
    assert peoplegrid.open(judged(results, tmp_path / "run", "pass")).verdict.grade == "pass"
    assert not caplog.records


def test_every_number_of_a_failed_run_carries_a_note(results, tmp_path):
    failed = peoplegrid.open(judged(results, tmp_path / "run", "fail"))
    for notes in (failed.aggregate(ZONES)["note"], failed.draws(ZONES)["note"].values):
        assert "do not plan" in notes[0] and notes[1] == "outside the mapped area"
    assert "do not plan" in failed.total()["note"][0]


def test_earlier_results_keep_the_verdict_of_their_stac_item_and_do_not_pass_without_it(results, tmp_path, caplog):
    folder = judged(results, tmp_path / "run", "pass")
    write_json(folder / "stac.json", {"properties": verdict_of("fail").as_properties()})
    assert peoplegrid.open(folder).verdict.grade == "pass"  # the store's own comes first
    (folder / "store" / "verdict.json").unlink()
    assert peoplegrid.open(folder).verdict.grade == "fail"
    (folder / "stac.json").unlink()
    bare = peoplegrid.open(folder)
    assert bare.verdict.grade == "untested" and "hold no verdict" in caplog.text
    for answer in (bare.aggregate(ZONES), bare.draws(ZONES), bare.total()):
        assert "may have failed a check" in answer["note"].values[0]
