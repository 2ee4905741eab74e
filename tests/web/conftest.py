import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

import peoplegrid
from peoplegrid.query.formats import write_table
from tests.forecast.support import dated
from tests.households.test_results import make_households
from tests.query.support import box, frame, judged
from tests.web.planner import DESKTOP, Planner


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


@pytest.fixture(scope="module")
def tab(url):
    """One tab for all tests, with a list of the errors that it raises and of what it asks of any other server."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith((url, "data:", "blob:")) or faults.append(sent.url))
        yield page, faults


@pytest.fixture
def visit(tab, url):
    """Opens the map as on a first visit."""
    page, faults = tab

    def open_map(viewport=DESKTOP, languages="en-GB"):
        devtools = page.context.new_cdp_session(page)
        devtools.send("Storage.clearDataForOrigin", {"origin": url, "storageTypes": "indexeddb"})
        devtools.detach()
        page.set_viewport_size(viewport)
        page.set_extra_http_headers({"Accept-Language": languages})
        page.goto(url)
        (planner := Planner(page)).wait()
        return planner

    faults.clear()
    yield open_map
    page.unroute_all()
    assert not faults


@pytest.fixture
def user(visit):
    return visit()
