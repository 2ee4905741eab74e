import json

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.core.errors import InputError
from peoplegrid.io.coordinates import degrees
from peoplegrid.io.origins import shape_faults
from peoplegrid.io.placing import refuse_faults
from peoplegrid.io.vectors import read_features, read_rows
from tests.input_files import point, write_features, write_text

PLACE = shapely.Point(-3.5125, 12.25)
SPELLINGS = {
    "degrees, minutes and seconds": "lon,lat\n3°30'45\"W,12°15'00\"N",
    "typographic marks": "lon;lat\n3º 30′ 45,0″ O;N 12° 15’",
    "decimal minutes": "lon,lat\nW003 30.75,N12 15.000",
    "letters and degree signs": "lon,lat\n3.5125 w,12.25°",
    "a decimal comma that could mark thousands": "lon;lat\n-3,5125;12,250",
    "one column": 'Location\n"12.25, -3.5125"',
    "one column with decimal commas": 'GPS\n"12,25; -3,5125"',
    "one column, longitude first": "Coordinates\n3°30'45\"W 12°15'N",
    "an ODK geopoint": "gps\n12.25 -3.5125 310.2 4.9",
    "one column of decimal minutes": "gps\n12 15.0 -3 30.75",
    "DHIS2": 'coordinates\n"[-3.5125,12.25]"',
    "KoBo's array": '_geolocation\n"[12.25, -3.5125]"',
    "an array whose name says latitude first": 'lat_lng\n"[12.25, -3.5125]"',
    "a pair whose name says longitude first": 'lon_lat\n"-3.5125, 12.25"',
    "KoBo": "site;_site_latitude;_site_longitude;_site_altitude\n12.25 -3.5125 310 5;12.25;-3.5125;310",
    "ODK Central": "point-Latitude,point-Longitude\n12.25,-3.5125",
    "DHS": "LATNUM,LONGNUM\n12.25,-3.5125",
    "R's geometry beside coordinates": 'geometry,lon,lat\n"c(-3.5125, 12.25)",-3.5125,12.25',
    "extended text": "geom\nSRID=4326;POINT(-3.5125 12.25)",
    "hexadecimal": f"geom\n{shapely.to_wkb(shapely.set_srid(PLACE, 4326), hex=True, include_srid=True)}",
    "GeoJSON": '.geo\n"{""type"":""Point"",""coordinates"":[-3.5125,12.25]}"',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_point(tmp_path, name):
    header, row = SPELLINGS[name].split("\n")
    mark = ";" if ";" in header else ","
    features = read_features(write_text(tmp_path / "t.csv", f"name{mark}{header}\na{mark}{row}\n"))
    assert features.crs == 4326 and features.geometry.iloc[0].equals_exact(PLACE, 1e-9)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(-180 * 36_000, 180 * 36_000), st.sampled_from(["{}°{}'{}\"{}", "{3} {0} {1} {2}", "{}:{}:{} {}"]))
def test_sexagesimal_angles_come_back(tenths, form):
    whole, rest = divmod(abs(tenths), 36_000)
    spelled = form.format(whole, rest // 600, rest % 600 / 10, "W" if tenths < 0 else "E")
    assert degrees(spelled, "x") == pytest.approx(tenths / 36_000)


@pytest.mark.parametrize("name", ["gps", "location"])
def test_the_order_in_square_brackets_is_not_guessed(tmp_path, name):
    with pytest.raises(InputError, match=r"row 2 .* Call the column `lonlat` or `latlon`"):
        read_features(write_text(tmp_path / "t.csv", f'id,{name}\na,"[4.5, 7.25]"\n'))


@pytest.mark.parametrize(
    ("written", "wkt"),
    [
        ("[[[[1,5],[3,5],[3,6],[1,5]]]]", "MULTIPOLYGON (((1 5, 3 5, 3 6, 1 5)))"),
        (
            "[ [[0,4],[9,4],[9,9],[0,4]], [[7,5],[8,5],[8,6],[7,5]] ]",
            "POLYGON ((0 4, 9 4, 9 9, 0 4), (7 5, 8 5, 8 6, 7 5))",
        ),
        ("[[1,5],[3,5],[3,6],[1,5]]", "POLYGON ((1 5, 3 5, 3 6, 1 5))"),
        ("[[1,5,20],[3,5,20]]", "LINESTRING (1 5, 3 5)"),
        ("5 1 0 0;5 3 0 0; 6 3 0 0;5 1 0 0;", "POLYGON ((1 5, 3 5, 3 6, 1 5))"),
        ("5.5 1.0;5.5 -3.0", "LINESTRING (1 5.5, -3 5.5)"),
    ],
)
def test_outlines_of_dhis2_and_odk(tmp_path, written, wkt):
    features = read_features(write_text(tmp_path / "t.csv", f'id,coordinates\na,"{written}"\n'))
    assert features.geometry.iloc[0].wkt == wkt


def test_each_row_may_have_its_own_decimal_mark(tmp_path):
    features = read_features(write_text(tmp_path / "t.csv", "lon;lat\n1,5;2,5\n3.5;4.5\n5,5;6,5\n"))
    assert list(features.geometry.x) == [1.5, 3.5, 5.5]


def test_extended_text_states_the_crs(tmp_path):
    assert read_features(write_text(tmp_path / "t.csv", "id,geom\n1,SRID=32633;POINT(400000 9000)\n")).crs == 32633


@pytest.mark.parametrize("value", ["3.5 N", "-3.5 E", "3°75'", "3.5.1", "near the river"])
def test_an_unreadable_coordinate_is_named_with_its_column_and_value(tmp_path, value):
    write_text(tmp_path / "a.csv", "Long,Lat\n1,2\n3,4\n")
    write_text(tmp_path / "b.csv", f"Long,Lat\n{value},2\n")
    with pytest.raises(InputError, match="row 3: `Long` holds") as error:
        refuse_faults(read_features(tmp_path / "*.csv"))
    assert value in str(error.value)


def test_a_column_of_place_names_is_not_taken_for_coordinates(tmp_path):
    assert "geometry" not in read_rows(write_text(tmp_path / "t.csv", "id,location\n1,Kano\n2,12 4\n"))


def test_zero_zero_is_a_missing_place(tmp_path):
    table = write_text(tmp_path / "t.csv", "LATNUM,LONGNUM\n0,0\n0,32.5\n")
    points = shapely.points([0, 32.5], [0, 0])
    for path in (table, write_features(tmp_path / "t.shp", points, 4326, LATNUM=[0, 0], LONGNUM=[0, 32.5])):
        features = read_features(path)
        assert list(features.geometry) == [None, points[1]]
        assert "missing" in shape_faults(features)[0]


@pytest.mark.parametrize("suffix", ["json", "topojson"])
def test_topojson_is_in_degrees_if_it_can_be(tmp_path, suffix):
    def topology(side):
        objects = {"a": {"type": "GeometryCollection", "geometries": [{"type": "Polygon", "arcs": [[0]]}]}}
        content = {"type": "Topology", "objects": objects, "arcs": [[[0, 0], [side, 0], [side, side], [0, 0]]]}
        return write_text(tmp_path / f"t.{suffix}", json.dumps(content))

    assert read_features(topology(2)).crs == 4326
    with pytest.raises(InputError, match="has no CRS"):
        read_features(topology(point(0, 0).x))


def test_summed_coordinates_are_no_place(tmp_path):
    rows = "name,lon,lat\na,1.5,2\nb,－３．５,4\n{},-2,6\n"
    assert list(read_features(write_text(tmp_path / "t.csv", rows.format("c"))).geometry.x) == [1.5, -3.5, -2]
    assert read_features(write_text(tmp_path / "t.csv", rows.format("Total"))).geometry.iloc[2] is None


def test_metres_with_thousands_ask_for_the_crs(tmp_path):
    with pytest.raises(InputError, match="has no CRS"):
        read_features(write_text(tmp_path / "t.csv", "x;y\n400 050,5;1 999 950\n"))
