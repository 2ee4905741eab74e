"""The public functions' arguments, against the models that check them and as a type checker sees them."""

import inspect
import pydoc
import re
import subprocess
import sys

import pytest

import peoplegrid
from peoplegrid.comparison.options import CompareOptions
from peoplegrid.core.shipped import PACKAGE
from peoplegrid.interface import OpenResults
from peoplegrid.partition.options import AreaOptions
from peoplegrid.planning.options import CampaignCounting, CampaignQuestion, CatchmentZoning
from peoplegrid.survey_design.options import DesignOptions

OF_ZONES = CatchmentZoning.model_fields.keys() - {"group", "year"} | {"subtotals"}
OPTIONS = {
    OpenResults.aggregate: CampaignQuestion.model_fields.keys(),
    OpenResults.total: CampaignQuestion.model_fields.keys() - OF_ZONES,
    OpenResults.draws: CampaignCounting.model_fields.keys(),
    peoplegrid.compare: CompareOptions.model_fields.keys(),
    peoplegrid.areas: AreaOptions.model_fields.keys(),
    peoplegrid.design: DesignOptions.model_fields.keys(),
    peoplegrid.run: set(),
    peoplegrid.check: set(),
    peoplegrid.export: set(),
}


@pytest.mark.parametrize("function", OPTIONS, ids=lambda function: function.__name__)
def test_every_option_is_a_named_typed_and_explained_argument(function):
    arguments = {name: one for name, one in inspect.signature(function).parameters.items() if name != "self"}
    assert arguments.keys() >= OPTIONS[function]
    assert not [one for one in arguments.values() if one.kind == one.VAR_KEYWORD or one.annotation is one.empty]
    explained = re.findall(r"^ {8}(\w+): \S", pydoc.render_doc(function, renderer=pydoc.plaintext), re.M)
    assert sorted(explained) == sorted(arguments)


def test_a_signature_has_the_models_defaults():
    assert "distance: float = 200, within: Optional[Shapes] = None" in str(inspect.signature(peoplegrid.areas))


def test_importing_the_package_loads_none_of_its_functions():
    script = "import sys, peoplegrid; assert 'run' in dir(peoplegrid) and 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_mypy_knows_the_arguments(tmp_path):
    (tmp_path / "script.py").write_text(
        "import datetime, peoplegrid\n"
        "results = peoplegrid.run({'exposure': {'path': 'a.tif'}})\n"
        "results.aggregate('a.gpkg', id=['a', 'b'], year=datetime.date(2030, 1, 1), by={'path': 'b.tif'})\n"
        "results.total(levl=0.9)\n"
        "peoplegrid.compare(results, 'other', 'a.gpkg', nearest='yes')\n"
    )
    command = [sys.executable, "-m", "mypy", "--ignore-missing-imports", "script.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"^script.py:(\d): error", said, re.M) == ["4", "5"], said
    assert (PACKAGE / "py.typed").exists()
