import tomllib

import yaml

from tests.conftest import ROOT

CITATION = yaml.safe_load((ROOT / "CITATION.cff").read_text())


def test_the_citation_is_of_this_version_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert [CITATION[key] for key in ("title", "version", "license")] == [
        project[key] for key in ("name", "version", "license")
    ]


def test_the_citation_has_the_keys_that_its_format_requires_and_names_no_person():
    assert CITATION["cff-version"] == "1.2.0" and CITATION["message"]
    assert [list(author) for author in CITATION["authors"]] == [["name"]]  # an entity; a person has `family-names`
