"""What a district must find in a plan: its people who are not reached, and the warnings that the map gives."""

import openpyxl
import pandas as pd
import pytest

from peoplegrid.planning.workbook import notes_to_read
from peoplegrid.query.options import Question
from tests.query.support import box, frame, point

DISTRICTS = frame(box(0, 0, 50, 120), box(50, 0, 100, 120), box(100, 0, 150, 120), NOM_DS=["CÔTE", "Hills", "Far"])
CLINICS = frame(
    *(point(*place) for place in [(20, 20), (30, 90), (70, 30), (70, 90)]),
    district=["Côte", "Côte", "Hills", "Côte"],
    name=list("abcd"),
)


def test_districts_are_known_by_their_values_and_a_clinic_in_another_is_noted(results):
    asked = {"nearest": True, "max_distance": 2000, "within": DISTRICTS}
    table = results.aggregate(CLINICS, ["district", "name"], **asked).set_index("id")
    assert table.index[4:7].tolist() == ["Côte / not reached", "Hills / not reached", "Far / not reached"]
    assert table["mean"]["Far / not reached"] == pytest.approx(results.aggregate(DISTRICTS)["mean"][2])
    assert table["note"][:4].tolist() == ["", "", "", "it stands in Hills, so its catchment lies there"]


def test_catchments_that_take_in_the_sea_get_no_note_about_it(results):
    table = results.aggregate(CLINICS, "name", nearest=True)
    assert table["mapped_share"].min() < 0.95 and not table["note"].any()


def test_the_plan_warns_of_people_outside_mapped_settlements(results, tmp_path):
    rows = pd.DataFrame({"mean": 100, "off_map": [9, 25, 25], "extrapolated_share": 0, "note": ["", "", "a note"]})
    warning = "25% of its people are expected outside mapped settlements"
    assert notes_to_read(rows, Question()).tolist() == ["", warning, f"a note; {warning}"]
    table = results.aggregate(DISTRICTS, output=tmp_path / "plan.xlsx")
    notes = [row[-1] or "" for row in openpyxl.load_workbook(tmp_path / "plan.xlsx")["Plan"].values][3:]
    assert notes == notes_to_read(table, Question()).tolist() != table["note"].tolist()
