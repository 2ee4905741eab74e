import pytest

from peoplegrid.age_sex.wording import band_of

HEADINGS = {
    "0_0": ["<1", "< 1 year", "Under 1 year", "moins d'1 an", "Menores de 1 año"],
    "15_19": ["T_15_19", "pop_15_19", "15 to 19 years", "15 à 19 ans", "De 15 a 19 años", "Both sexes 15-19", "15.19"],
    "80plus": ["T_80Plus", "80+ years", "80 and over", ">=80", "80 ans ou plus", "80 y más", "Total (80+)"],
    "f5_9": ["Mujeres 5-9", "age_5_9_female", "Women aged 5–9"],
}


@pytest.mark.parametrize(("name", "heading"), [(name, one) for name, some in HEADINGS.items() for one in some])
def test_published_headings_are_read(name, heading):
    assert band_of(heading).name == name


@pytest.mark.parametrize("heading", ["T_TL", "pop20", "h1", "6_59m", "ADM1_PCODE", "male female 5-9", "0-11 months"])
def test_other_columns_are_no_bands(heading):
    assert band_of(heading) is None
