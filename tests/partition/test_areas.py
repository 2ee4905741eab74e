import geopandas as gpd
import pytest

import peoplegrid
from peoplegrid.cli import main
from peoplegrid.core.errors import InputError


def test_the_command_cuts_even_areas_inside_boundaries(demo_results, tmp_path):
    wards = demo_results.parent / "inputs" / "wards.gpkg"
    options = ["--people", "1500", "--within", str(wards), "--id", "district", "-o", str(tmp_path / "teams.gpkg")]
    assert main(["areas", str(demo_results), *options]) == 0
    areas, districts = gpd.read_file(tmp_path / "teams.gpkg", layer="teams"), gpd.read_file(wards).dissolve("district")
    assert areas["id"].is_unique and (areas.q025 <= areas["mean"]).all()
    assert areas["mean"].sum() == pytest.approx(peoplegrid.open(demo_results).total()["mean"][0], rel=1e-5)
    assert areas["mean"][areas.kind == "area"].between(1000, 2000).mean() >= 0.9
    for area in areas[areas.kind != "outside"].to_crs(districts.crs).itertuples():
        assert area.geometry.difference(districts.geometry[area.within]).area < 1e-4 * area.geometry.area


def test_settlements_and_land_outside_the_boundaries_add_up(demo_results, tmp_path):
    results, wards = peoplegrid.open(demo_results), gpd.read_file(demo_results.parent / "inputs" / "wards.gpkg")
    areas = peoplegrid.areas(results, within=wards[:3], id="ward", output=tmp_path / "villages.kml")
    assert set(areas.kind) == {"settlement", "unsettled", "outside"}
    assert areas["mean"].sum() == pytest.approx(results.total()["mean"][0], rel=1e-5)
    assert list(gpd.read_file(tmp_path / "villages.kml").Name) == list(areas["id"])


@pytest.mark.parametrize("options", [{"people": 0}, {"people": "1.500"}, {"id": "ward"}, {"output": "areas.doc"}])
def test_bad_options_are_refused_before_anything_is_read(options):
    with pytest.raises(InputError):
        peoplegrid.areas("nowhere", **options)
