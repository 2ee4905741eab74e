from pathlib import Path

from peoplegrid.config.reference import reference


def test_the_page_is_current():
    page = Path(__file__).parents[2] / "docs" / "config.md"
    assert page.read_text(encoding="utf-8") == reference(), "run `make docs`"


def test_every_key_is_explained():
    assert [line for line in reference().splitlines() if line.endswith("|  |")] == []
