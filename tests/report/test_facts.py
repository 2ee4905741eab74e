import pytest

from peoplegrid.query.formats import write_table
from peoplegrid.report.facts import read_zones
from tests.input_files import box, frame


@pytest.mark.parametrize("key", ["wards", "gpkg_wards", "layer_styles"])
def test_zones_are_read_back_under_any_name(tmp_path, key):
    write_table(frame([box(0, 0)], id=["01"], mean=[7.5]), path := tmp_path / f"{key}.gpkg")
    assert read_zones(path, shapes=False).to_dict("records") == [{"id": "01", "mean": 7.5, "shown": "01"}]
