import numpy as np
import pytest

from peoplegrid.cli import main
from peoplegrid.core.errors import InputError
from peoplegrid.forecast.growth import Forecast
from tests.query.support import DRAWS, box, frame, make_results, make_shares

ZONES = frame(box(0, 0, 60, 50), box(20, 60, 130, 110), name=["a", "b"])


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    forecast = Forecast(np.array(2025.0), np.full((2, DRAWS), np.log(1.03)))
    return make_results(tmp_path_factory.mktemp("dated"), shares=make_shares(), forecast=forecast)


def test_an_answer_has_a_row_for_each_zone_group_and_year(dated):
    table = dated.aggregate(ZONES, id="name", group=["all", "f15_49"], year=[2025, "2035-01-01"])
    assert table.columns[:5].tolist() == ["id", "group", "year", "date", "mean"]
    assert table["date"].tolist() == ["2025-01-01", "2035-01-01"] * 4
    assert table["counted"][:4:2].tolist() == ["people of all ages", "females aged 15 to 49 years"]
    np.testing.assert_allclose(table["mean"][1::2], table["mean"][::2] * 1.03**10, rtol=1e-5)


def test_draws_gain_a_dimension_for_a_list_of_years(dated):
    several = dated.draws(ZONES, year=range(2025, 2028))
    assert several.dims == ("zone", "year", "draw")
    assert (several.sel(year=2025) == dated.draws(ZONES)).all()
    assert (several.sel(year=2027) == dated.draws(ZONES, year=2027)).all()


def test_the_command_takes_years(dated, tmp_path, capsys):
    ZONES.to_file(tmp_path / "zones.gpkg")
    assert main(["zones", str(dated.layout.root), str(tmp_path / "zones.gpkg"), "--year", "2030", "2031-07-01"]) == 0
    assert "2031  2031-07-01" in capsys.readouterr().out


def test_results_without_a_projection_refuse_a_year(results):
    with pytest.raises(InputError, match="another year"):
        results.aggregate(ZONES, year=2030)
