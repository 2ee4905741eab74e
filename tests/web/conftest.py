import re
import subprocess
import sys

import pytest

import peoplegrid
from peoplegrid.query.formats import write_table
from tests.forecast.support import dated
from tests.households.test_results import make_households
from tests.query.support import box, frame, judged


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    plan = {"ages": True, "households": make_households}
    results = dated(tmp_path_factory.mktemp("served"), plan=plan, growth={"mean": 0.02, "sd": 0.005})
    wards = frame(box(0, 0, 70, 120), box(70, 0, 140, 120), id=["West", "East"])
    write_table(results.aggregate(wards), results.layout.zones / "ward.gpkg")
    return peoplegrid.open(judged(results, tmp_path_factory.mktemp("judged") / "results", "caution"))


@pytest.fixture(scope="session")
def url(served):
    """The address of `peoplegrid serve`, run as a user would."""
    command = [sys.executable, "-m", "peoplegrid", "serve", str(served.layout.root), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()
