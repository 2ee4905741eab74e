import numpy as np
import pandas as pd
import pyreadstat
import pytest

from peoplegrid.age_sex.reading import check_age_sex, output_groups, read_counts, read_shares
from peoplegrid.config import Config
from peoplegrid.core.errors import PeoplegridError
from tests.input_files import box, write_features

SURVEY = "id,population\n01,10\n02,4\n"
COUNTS = [[1, 2, 3, 4], [0, 1, 1, 2]]


@pytest.fixture
def configure(tmp_path):
    def configure(table=None, survey=SURVEY, where=None, **keys):
        (tmp_path / "survey.csv").write_text(survey)
        if table:
            (tmp_path / "ages.csv").write_text(table)
            keys["path"] = str(tmp_path / "ages.csv")
        return Config(
            survey={"path": str(tmp_path / "survey.csv"), "where": where or {}},
            exposure={"column": "area"},
            regions={"levels": ["state", "lga"]},
            age_sex=keys,
        )

    return configure


def counts_of(config):
    counts = read_counts(config, config.age_sex)
    return " ".join(band.name for band in counts.bands), counts.people.tolist(), counts.notes


@pytest.mark.parametrize(
    "header",
    [
        *("f0,f5,m0,m5", "F_00,F_05,M_00,M_05", "f0_4,f5plus,m0_4,m5_99", "Female 0-4,Female 5+,Male under 5,Male 5+"),
        *("0_4_F,5+_F,0_4_M,5+_M", "Femmes 0-4 ans,Femmes 5 ans et plus,H_0_4,H_5plus"),
    ],
)
def test_the_surveys_own_columns_need_no_keys(configure, header):
    config = configure(survey=f"id,population,{header}\n01,10,1,2,3,4\n02,4,0,1,1,2\n")
    assert counts_of(config) == ("f0_4 f5plus m0_4 m5plus", COUNTS, [])
    assert output_groups(config.age_sex, read_counts(config, config.age_sex).bands) == ["under5"]


def test_shares_of_both_sexes_together(configure):
    config = configure("T_TL,T_00_04,T_05_64,T_65Plus\n200,40,150,10\n", kind="shares")
    table = read_shares(config.age_sex, [])
    assert [band.name for band in table.bands] == ["0_4", "5_64", "65plus"]
    assert table.rows[()].tolist() == [0.2, 0.75, 0.05]


@pytest.mark.parametrize(
    ("woman", "man", "keys", "said"),
    [
        ("M", "H", {"male": "H"}, "not a known sex. Give the codes as `age_sex.female`"),
        ("M", "H", {}, "not a known sex"),
        ("M", "V", {"male": "V"}, "every person is male"),
        ("M", "H", {"female": "M"}, None),
        ("Mujer", "Hombre", {}, None),
        ("F", "H", {}, None),
    ],
)
def test_m_for_mujer_is_not_read_as_male(configure, woman, man, keys, said):
    persons = f"id,age,sex\n01,3,{woman}\n01,30,{man}\n02,40,{woman}\n"
    config = configure(persons, kind="persons", bands=[0, 5], **keys)
    if said:
        with pytest.raises(PeoplegridError, match=said):
            counts_of(config)
    else:
        assert counts_of(config)[1] == [[1, 0, 0, 1], [0, 1, 0, 0]]


def test_a_table_is_joined_by_id_and_its_totals_are_left_out(configure):
    table = "Ages\n\nID;m5;m0;f5;f0;f;total;under5;f0_99\n02;2;1;1;0;1;4;1;1\n01;4;3;2;1;3;10;4;3\n"
    config = configure(table)
    assert counts_of(config) == ("f0_4 f5plus m0_4 m5plus", COUNTS, [])
    assert read_counts(config, config.age_sex).of(["02"]).tolist() == COUNTS[1:]


def test_named_columns_may_band_the_sexes_differently(configure):
    columns = {"kids": "under15", "women": "f15plus", "men": "m15plus"}
    config = configure("id,kids,women,men\n01,5,3,2\n02,1,1,2\n", columns=columns)
    assert counts_of(config) == ("0_14 f15plus m15plus", [[5, 3, 2], [1, 1, 2]], [])


def test_persons_are_counted_into_bands(configure):
    table = "id,age,sex\n01,0,F\n01,4.9,female\n01,5,2\n01,999,M\n01,,M\n02,70,1\n02,30,\n02,2,Male\n03,1,F\n"
    survey = "id,round\n01,1\n02,1\n03,2\n"
    keys = {"kind": "persons", "bands": [0, 5], "female": 2, "male": 1, "unknown": [999]}
    names, people, notes = counts_of(configure(table, survey, {"round": "1"}, **keys))
    assert (names, people) == ("f0_4 f5plus m0_4 m5plus", [[2, 1, 0, 0], [0, 0, 1, 1]])
    assert notes[0].startswith("3 of 8 persons")


def test_labelled_persons_are_read_by_code_or_by_label(configure, tmp_path):
    persons = pd.DataFrame({"id": ["01", "01", "02", "02"], "age": [0, 95, 98, 3], "sex": [1, 2, 2, 2]})
    labels = {"age": {0: "Moins d'un an", 95: "95+", 98: "NSP"}, "sex": {1: "Male", 2: "Féminin"}}
    pyreadstat.write_sav(persons, path := str(tmp_path / "p.sav"), variable_value_labels=labels)
    config = configure(path=path, kind="persons", bands=[0, 5], female=2, unknown=[98])
    assert counts_of(config)[1] == [[0, 1, 1, 0], [1, 0, 0, 0]]


def test_a_row_of_totals_is_left_out_and_named(configure):
    _, people, notes = counts_of(configure("id,f,m\n01,4,6\n02,2,2\nTotal,6,8\n"))
    assert people == [[4, 6], [2, 2]] and "row 4 ('Total')" in notes[0]


def test_persons_without_a_sex_column_give_bands_of_age(configure):
    config = configure("id,age\n01,3\n01,9\n02,5\n", kind="persons", bands=[0, 5], sex=None)
    assert counts_of(config)[:2] == ("0_4 5plus", [[1, 1], [0, 1]])


def test_missing_ages_and_differing_totals_are_reported(configure):
    notes = check_age_sex(configure("id,f,m\n01,4,4\n02,2,2\n03,,\n", SURVEY + "03,7\n"))
    assert "1 clusters have people but no ages (03)" in notes[0]
    assert "hold 8 people, but the survey counted 10" in notes[1]


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("id,x,y\n01,1,2\n", {}, "no columns of age-sex bands"),
        ("id,f0,f5,f10,m0,m10\n01,1,1,1,1,1\n", {}, "no column m5"),
        ("id,f0,f5\n01,1,1\n", {}, "no band holds m "),
        ("id,0_4,10plus\n01,1,1\n", {}, "no band holds 5_9"),
        ("id,0_4,5_14\n01,1,1\n", {}, "no band holds 15plus"),
        ("id,0_5,5_10,10plus\n01,1,1,1\n", {}, "ends of a range count"),
        ("id,f,m\n01,1,-1\n02,1,1\n", {}, "row 2.*negative"),
        ("id,f,m\n01,1,1\n02,1,\n", {}, "row 3.*missing"),
        ("id,f,m\n01,0.4,0.6\n02,1,1\n", {}, "row 2.*fractional"),
        ("id,f,m\n01,1,1\n2,1,1\n", {}, "row 3.*no cluster of this id"),
        ("id,f,m\n01,1,1\n01,1,1\n", {}, "row 3.*earlier row"),
        ("id,f,m\n01,1,1\n", {}, "fewer than two"),
        ("id,f,m\n01,1,1\n02,1,1\n", {"groups": ["under5"]}, "age_sex.groups.*cuts through"),
        ("id,f,m\n01,1,1\n02,1,1\n", {"level": "ward"}, "has state, lga"),
        ("id,age,sex\n01,3,1\n", {"kind": "persons"}, "row 2.*age_sex.female"),
        ("id,age,sex\n01,999,F\n", {"kind": "persons"}, "row 2.*age_sex.unknown"),
        ("id,age,sex\n" + "01,98,F\n" * 6, {"kind": "persons"}, "looks like a code"),
        ("state,f,m\nA,0.5,0.5\nB,0.5,0.4\n", {"kind": "shares"}, "row 3.*do not add up to 1"),
        ("state,f,m\nA,0.5,0.5\nB,1,\n", {"kind": "shares"}, "row 3.*missing or negative"),
        ("state,f,m\nA,0.5,0.5\na,0.5,0.5\n", {"kind": "shares"}, "row 3.*earlier row"),
        ("name,f,m\nA,0.5,0.5\nB,0.5,0.5\n", {"kind": "shares"}, "no column that names their regions"),
    ],
)
def test_faults_are_named(configure, table, keys, message):
    with pytest.raises(PeoplegridError, match=message):
        check_age_sex(configure(table, **keys))


@pytest.mark.parametrize("rows", ["0.4,0.6\nB,0.5,0.5", "40,60\nB,50,50", "4000,6000\nB,700,700"])
def test_shares_may_be_proportions_percentages_or_people(configure, rows):
    table = read_shares(configure(f"name,f,m\nA,{rows}\n", kind="shares", id="name").age_sex, ["state", "lga"])
    assert table.depth == 1
    np.testing.assert_allclose(table.of([("b",), ("A",)]), [[0.5, 0.5], [0.4, 0.6]])
    with pytest.raises(PeoplegridError, match="no shares for C"):
        table.of([("C",)])


def test_a_name_under_two_parents_needs_the_parents_column(configure):
    regions, levels = [("A", "1"), ("B", "1")], ["state", "lga"]
    with pytest.raises(PeoplegridError, match="cannot tell A/1 from B/1"):
        read_shares(configure("lga,f,m\n1,40,60\n", kind="shares").age_sex, levels).of(regions)
    table = read_shares(configure("state,lga,f,m\nA,1,40,60\nB,1,50,50\n", kind="shares").age_sex, levels)
    np.testing.assert_allclose(table.of(regions)[:, 0], [0.4, 0.5])


@pytest.mark.parametrize(("add_parts", "first"), [(False, [4, 6]), (True, [8, 12])])
def test_without_a_survey_the_counted_areas_give_the_ages(tmp_path, add_parts, first):
    columns = {"id": list("aabc"), "population": [10, 10, 3, None], "f": [4, 4, 2, None], "m": [6, 6, 1, None]}
    path = write_features(tmp_path / "census.gpkg", [box(0, col) for col in range(4)], **columns)
    config = Config(known_totals={"path": path, "add_parts": add_parts}, exposure={"path": "e.tif"}, age_sex={})
    assert counts_of(config) == ("f m", [first, [2, 1]], [])


def test_the_ages_of_a_revisit_are_found_by_its_date(configure):
    config = configure("id,year,f,m\n01,2024,1,3\n01,2020,4,6\n", "id,year,population\n01,2020,10\n01,2024,4\n")
    config = config.model_copy(update={"survey": config.survey.model_copy(update={"date": "year"})})
    assert read_counts(config, config.age_sex).of(["01", "01"], np.array([2024.0, 2020])).tolist() == [[1, 3], [4, 6]]
