import pytest

from peoplegrid.config.layers import Regions
from peoplegrid.config.survey import KnownTotals
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.prepare.counted_areas import read_known_totals
from tests.input_files import box, make_grid, point, write_features, write_text

APART = [box(0, 0, 2, 2), box(0, 2, 2, 2), box(5, 5)]


def read(folder, shapes=APART, ids=("01", "01", "b"), counts=(30, 30, 7), errors=(None,) * 3, findings=None, **keys):
    path = write_features(folder / "k.gpkg", shapes, id=ids, population=counts, se=errors)
    return read_known_totals(KnownTotals(path=path, se="se", **keys), make_grid(), findings=findings)


def test_features_that_share_an_id_are_one_area(tmp_path):
    areas = read(tmp_path, errors=(3, 3, None))
    assert areas[["id", "count", "se"]].to_numpy().tolist() == [["01", 30, 3], ["b", 7, 0]]
    assert list(areas.area) == [80_000, 10_000]
    areas = read(tmp_path, counts=(30, 12, None), errors=(3, 4, 1), add_parts=True)
    assert areas[["id", "count", "se"]].to_numpy().tolist() == [["01", 42, 5]]


def test_outlines_that_misfit_are_kept_and_named(tmp_path):
    areas = read(tmp_path, [*APART[:2], box(1.9, 1)], findings=(findings := Findings()))
    assert len(areas) == 2 and "overlap a little (01 with b)" in findings.warnings[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"counts": (30, 12, 7)}, r"1 \('01'\), 2 \('01'\): .*contradictory.*`add_parts"),
        ({"counts": (30, None, 7), "add_parts": True}, r"2 \('01'\): this part"),
        ({"counts": (30, 30, -1)}, r"3 \('b'\): `population` is negative"),
        ({"errors": (1, 1, -1)}, r"3 \('b'\): `se` is negative"),
        ({"shapes": [*APART[:2], box(1, 1)]}, r"overlap \(01 with b\)"),
        ({"shapes": [*APART[:2], box(50, 50)]}, r"3 \('b'\): .*off the grid"),
        ({"shapes": [*APART[:2], point(5, 5)]}, r"3 \('b'\): it is not a polygon"),
        ({"shapes": [*APART[:2], None]}, r"3 \('b'\): its geometry is missing"),
    ],
)
def test_bad_totals_are_refused_by_name(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **keys)


def joined(folder, table, with_shapes=False):
    names = {"state": ["N", "N", "N", "S"], "lga": ["Bama", "Bama", "Central", "Central"], "code": [1, 1, 2, 3]}
    path = write_features(folder / "w.gpkg", [box(0, 0), box(0, 1), box(2, 2, 3, 1), box(6, 6, 2, 2)], **names)
    shapes = {"path": path, "id": "code"} if with_shapes else None
    config = KnownTotals(path=write_text(folder / "k.csv", table), id="area", count="n", shapes=shapes)
    areas = read_known_totals(config, make_grid(), None if with_shapes else Regions(path=path, levels=["state", "lga"]))
    return list(zip(areas["id"], areas["count"], areas.area / 10_000, strict=True))


def test_a_table_takes_the_outlines_of_regions_or_of_shapes(tmp_path):
    assert joined(tmp_path, "area,n\ns,7\nN,30\nTotal,37\n") == [("s", 7, 4), ("N", 30, 5)]
    assert joined(tmp_path, "area,n,lon,lat\nBama,7,14,9\nElsewhere,,14,9\n") == [("Bama", 7, 2)]
    assert joined(tmp_path, "area,n\n3,7\n1,30\n", with_shapes=True) == [("3", 7, 4), ("1", 30, 2)]


def test_areas_of_one_name_are_joined_by_their_parent(tmp_path):
    table = "state,area,n\nS,Central,7\nN,Central,8\nN,Bama,9\n"
    assert joined(tmp_path, table) == [("S/Central", 7, 4), ("N/Central", 8, 3), ("Bama", 9, 2)]
    with pytest.raises(InputError, match=r"row 2 \('Central'\).*Add a column `state`"):
        joined(tmp_path, "area,n\nCentral,7\n")


def test_a_count_without_an_outline_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"row 3 \('East'\): no outline"):
        joined(tmp_path, "area,n\nN,7\nEast,8\n")
    with pytest.raises(InputError, match=r"`known_totals\.shapes"):
        read_known_totals(KnownTotals(path=str(tmp_path / "k.csv"), id="area", count="n"), make_grid())


@pytest.mark.parametrize("whole", [[True, False, True], ["Yes", "no", "OUI"], [1, 0, 1]])
def test_an_area_with_an_incomplete_part_is_a_floor(tmp_path, whole):
    path = write_features(tmp_path / "k.gpkg", APART, id=["a", "a", "b"], population=[30, 12, 7], whole=whole)
    areas = read_known_totals(KnownTotals(path=path, complete="whole", add_parts=True), make_grid())
    assert areas[["count", "is_floor"]].to_numpy().tolist() == [[42, True], [7, False]]


def test_completeness_that_is_neither_true_nor_false_is_refused(tmp_path):
    path = write_features(
        tmp_path / "k.gpkg", APART, id=list("abc"), population=[3, 2, 7], whole=["yes", "mostly", "no"]
    )
    with pytest.raises(InputError, match=r"mostly.*neither true nor false"):
        read_known_totals(KnownTotals(path=path, complete="whole"), make_grid())


def test_each_area_has_one_date(tmp_path):
    def dated(*dates):
        path = write_features(tmp_path / "k.gpkg", APART, id=("01", "01", "b"), population=(30, None, 7), when=dates)
        return read_known_totals(KnownTotals(path=path, date="when"), make_grid())

    assert dated("2024-01-01", None, "1 January 2019").date.tolist() == [2024, 2019]
    with pytest.raises(InputError, match="`when` is not a date"):
        dated("2024-01-01", None, None)
