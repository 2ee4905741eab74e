import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely

from peoplegrid.config.sources import Source
from peoplegrid.core.errors import InputError
from peoplegrid.io.columns import text
from peoplegrid.io.origins import FAULT, REPAIRED
from peoplegrid.io.vectors import buffer_metres, read_features, to_grid
from tests.input_files import GEOD, box, frame, make_grid, write_features, write_text

SQUARES = frame([box(0, 0, 2, 2), box(5, 5)], name=["01", "NA"])


def assert_is_the_squares(features):
    placed = to_grid(features, make_grid())
    assert list(text(placed, "name")) == ["01", "NA"]
    assert not placed.has_z.any()
    assert placed.bounds.to_numpy() == pytest.approx(SQUARES.bounds.to_numpy(), abs=0.02)


@pytest.mark.parametrize(("suffix", "crs"), [("gpkg", 3857), ("shp", 32634), ("geojson", 4326), ("kml", 4326)])
def test_any_format_and_crs_with_heights(tmp_path, suffix, crs):
    SQUARES.set_geometry(SQUARES.to_crs(crs).force_3d(7)).to_file(path := tmp_path / f"v.{suffix}")
    assert_is_the_squares(read_features(path))


@pytest.mark.parametrize("name", ["id", "ID"])
def test_an_id_column_survives_kml(tmp_path, name):
    SQUARES.rename(columns={"name": name}).to_crs(4326).to_file(path := tmp_path / "v.kml", driver="LIBKML")
    assert list(text(read_features(path), name)) == ["01", "NA"]


def test_geoparquet_and_well_known_text(tmp_path):
    SQUARES.rename_geometry("shape").to_parquet(tmp_path / "v.parquet")
    SQUARES.to_crs(4326).to_csv(tmp_path / "v.csv", sep=";", index=False)
    assert_is_the_squares(read_features(tmp_path / "v.parquet"))
    assert_is_the_squares(read_features(tmp_path / "v.csv"))


def test_shapefiles_in_a_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "v.zip", "w") as archive:
        for name in ("one", "two"):
            SQUARES.to_file(tmp_path / f"{name}.shp")
            for part in tmp_path.glob(f"{name}.*"):
                archive.write(part, f"shapes/{part.name}")
    with pytest.raises(InputError, match=r"Name the file to read: .*v\.zip/shapes/one\.shp"):
        read_features(path)
    assert_is_the_squares(read_features(f"{path}/shapes/two.shp"))
    assert_is_the_squares(read_features(f"{path}!two.shp"))


def test_a_geopackage_with_several_layers_needs_one_named(tmp_path):
    SQUARES.head(1).to_file(path := tmp_path / "v.gpkg", layer="states")
    SQUARES.to_file(path, layer="wards")
    with pytest.raises(InputError, match="Set `layer` to one of states, wards"):
        read_features(path)
    assert_is_the_squares(read_features(Source(path=str(path), layer="Wards")))


def test_a_bow_tie_keeps_both_halves(tmp_path):
    features = read_features(write_features(tmp_path / "v.gpkg", [shapely.Polygon([(0, 0), (2, 2), (2, 0), (0, 2)])]))
    assert (features.area.iloc[0], features.index[features[REPAIRED]].tolist()) == (2, [1])


def test_a_bad_row_does_not_cost_the_rest(tmp_path):
    features = read_features(write_text(tmp_path / "v.csv", "Lat;Long\n9,5;14,25\n;\nx;14\n114;9\n10;15\n"))
    assert [shape and shape.wkt for shape in features.geometry] == ["POINT (14.25 9.5)", None, None, "POINT (15 10)"]
    assert "swapped" in features[FAULT][5]


def test_no_crs_is_refused_until_it_is_stated(tmp_path):
    SQUARES.to_file(path := tmp_path / "v.shp")
    path.with_suffix(".prj").unlink()
    for source in (path, write_text(tmp_path / "v.csv", "x,y\n400050,999950\n")):
        with pytest.raises(InputError, match=r"has no CRS. Set `crs`"):
            read_features(source)
    assert_is_the_squares(read_features(Source(path=str(path), crs="EPSG:32633")))


@pytest.mark.parametrize("name", ["v.shp", "v.dbf", "v.gpkg", "v.geojson"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = write_features(tmp_path / name.replace("dbf", "shp"), [box(i, i) for i in range(500)], id=range(500))
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        read_features(path)


@pytest.mark.parametrize(
    "shape",
    [
        shapely.Polygon([(179, -17), (-179, -17), (-179, -16), (179, -16)]),
        shapely.MultiPolygon([shapely.box(179, -17, 180, -16), shapely.box(-180, -17, -179, -16)]),
        shapely.box(179, -17, 181, -16),
    ],
)
def test_a_shape_across_the_antimeridian(tmp_path, shape):
    features = read_features(write_features(tmp_path / "v.gpkg", [shape], 4326))
    for west in (178, -182):
        placed = to_grid(features, make_grid(4, 4, 1, west, -15, 4326)).geometry.iloc[0]
        assert placed.equals(shapely.box(west + 1, -17, west + 3, -16))
    true = GEOD.geometry_area_perimeter(shapely.box(179, -17, 181, -16).segmentize(0.1))[0]
    assert to_grid(features, make_grid(crs=3460, west=2e6, north=4e6)).area.iloc[0] == pytest.approx(true, rel=2e-3)


def test_the_whole_world_holds_any_grid():
    for grid in (make_grid(), make_grid(4, 4, 1, 178, -15, 4326)):
        world = to_grid(frame([shapely.box(-180, -90, 180, 90)], 4326), grid)
        assert world.geometry.iloc[0].contains(shapely.box(*grid.bounds))


@pytest.mark.parametrize("crs", [4326, 3857])
def test_buffers_are_true_metres(crs):
    shapes = frame([shapely.Point(10, 60), shapely.LineString([(10, 60), (10, 61)]), None], 4326).to_crs(crs)
    disc, strip, nothing = buffer_metres(shapes, np.array([5000, 1000, 1])).to_crs(4326).geometry
    assert abs(GEOD.geometry_area_perimeter(disc)[0]) == pytest.approx(np.pi * 5000**2, rel=1e-4)
    length = GEOD.inv(10, 60, 10, 61)[2]
    assert abs(GEOD.geometry_area_perimeter(strip)[0]) == pytest.approx(2000 * length + np.pi * 1000**2, rel=1e-3)
    assert nothing is None


def test_readers_start_without_the_heavy_libraries():
    script = "import sys, peoplegrid.{}; print(*sys.modules)"
    for module, absent in (
        ("io.vectors", {"rasterio", "fsspec", "scipy", "numba"}),
        ("prepare.pull", {"pandas", "requests"}),
    ):
        assert not absent & set(
            subprocess.check_output([sys.executable, "-c", script.format(module)], text=True).split()
        )


def test_a_mistyped_projected_coordinate_is_a_fault(tmp_path):
    features = read_features(write_features(tmp_path / "v.gpkg", [shapely.box(0, 0, 1e12, 1e6), box(0, 0)]))
    assert list(to_grid(features, make_grid(crs=32634)).geometry.isna()) == [True, False]
    assert "not on the globe" in features[FAULT][1]


def test_a_shapefile_that_states_no_encoding_is_utf8(tmp_path):
    named = SQUARES.assign(name=["Ségou", "Aného"])
    named.to_file(path := tmp_path / "v.shp", encoding="cp1252")
    assert list(read_features(path)["name"]) == ["Ségou", "Aného"]
    path.with_suffix(".cpg").unlink()
    with pytest.raises(InputError, match="`encoding`"):
        read_features(path)
    assert list(read_features(Source(path=str(path), encoding="cp1252"))["name"]) == ["Ségou", "Aného"]
    named.to_file(path, encoding="utf-8")
    path.with_suffix(".cpg").unlink()
    assert list(read_features(path)["name"]) == ["Ségou", "Aného"]


@pytest.mark.parametrize("suffix", [".shx", ".dbf"])
def test_a_shapefile_that_lacks_a_part_is_told_so(tmp_path, suffix):
    SQUARES.to_file(path := tmp_path / "v.shp")
    path.with_suffix(suffix).unlink()
    with pytest.raises(InputError, match=f"v.shp lacks its {suffix}"):
        read_features(path)


@pytest.mark.parametrize(("name", "message"), [("v.rds", "this type are not read"), ("v.json", "no table or features")])
def test_a_sound_file_of_another_kind_is_not_called_damaged(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        read_features(write_text(tmp_path / name, '[{"name": "a"}]'))
