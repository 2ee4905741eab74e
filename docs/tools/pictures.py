"""Make the manual's pictures from the demo: `python -m docs.tools.pictures [DEMO]`, in the root of the clone.

DEMO is a folder in which to keep the demo between runs. By default it is made afresh, and thrown away.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
from PIL import Image, ImageOps
from playwright.sync_api import Locator, Page, sync_playwright

import peoplegrid
from tests.web.planner import Planner

FOLDER = Path(__file__).parents[1] / "pictures"
COMMAND = [sys.executable, "-m", "peoplegrid"]
PAGE = {"width": 840, "height": 1400}  # of a report, in CSS pixels
SCREEN = {"width": 1280, "height": 800}  # of the map
SCALE = 1.5  # pixels of a picture to one CSS pixel
SPEEDS = {"1": 5, "2": 3, "road": 20}  # km/h in the lowlands, in the hills and on roads
MINUTES = 60


def save(name: str, png: bytes, margin: int = 16) -> None:
    """With 256 colours, which takes far less space."""
    picture = ImageOps.expand(Image.open(io.BytesIO(png)).convert("RGB"), margin, "white")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(FOLDER / f"{name}.png", optimize=True)


def top_of(page: Page, last: Locator) -> bytes:
    """The page down to the end of an element."""
    box = last.bounding_box()
    return page.screenshot(clip={"x": 0, "y": 0, "width": PAGE["width"], "height": box["y"] + box["height"] + 8})


def of_svg(page: Page, path: Path) -> bytes:
    page.goto(path.as_uri())
    return page.locator("svg").first.screenshot()


def report_pictures(page: Page, results: Path) -> None:
    page.goto((results / "report.html").as_uri())
    save("report", top_of(page, page.locator("header .aside")))
    save("residuals", page.locator(".pair", has=page.get_by_alt_text("Map: Residuals")).screenshot())
    save("forecast", page.locator("figure", has=page.get_by_alt_text("Fan chart")).screenshot())


def plots(page: Page, results: Path, scratch: Path) -> None:
    for name, what in {"people": "population", "uncertainty": "uncertainty"}.items():
        peoplegrid.open(results).plot(what).save(scratch / f"{name}.svg")
        save(name, of_svg(page, scratch / f"{name}.svg"))


def design_picture(page: Page, demo: Path, scratch: Path) -> None:
    """For a first survey of the island, so the config leaves out the one that the demo has."""
    config = {
        "exposure": {"path": demo / "inputs/buildings.tif"},
        "output": scratch / "design",
        "survey": {"path": scratch / "survey.gpkg"},
        "zones": {"district": {"path": demo / "inputs/wards.gpkg", "id": "district"}},
    }
    peoplegrid.design(config, 300, output=scratch / "sample.gpkg")
    save("design", of_svg(page, scratch / "sample_forecast.svg"))


def methods_picture(page: Page, results: Path, scratch: Path) -> None:
    peoplegrid.export(results, scratch / "export")
    page.goto((scratch / "export/methods.html").as_uri())
    save("methods-note", top_of(page, page.locator(".verdict").first))


def write_campaign(demo: Path, folder: Path) -> None:
    """The demo has no clinics or land cover. Each ward of its most populous district gets a clinic where most people
    live, and the highest third of the island counts as hills."""
    wards = gpd.read_file(demo / "inputs/wards.gpkg")
    district = pd.read_csv(demo / "inputs/truth/district.csv", index_col="id")["population"].idxmax()
    people = peoplegrid.open(demo / "results").grid["mean"]
    clinics = []
    for ward in wards[wards["district"] == district].itertuples():
        inside = people.rio.clip([ward.geometry], wards.crs).compute()
        densest = inside[inside.argmax(...)]
        clinics.append({"district": district, "name": ward.ward, "lon": float(densest.x), "lat": float(densest.y)})
    pd.DataFrame(clinics).to_csv(folder / "clinics.csv", index=False)
    wards[wards["district"] == district].dissolve()[["district", "geometry"]].to_file(folder / "district.gpkg")
    gpd.read_file(demo / "inputs/roads.gpkg").assign(**{"class": "road"}).to_file(folder / "roads.gpkg")
    pd.DataFrame(SPEEDS.items(), columns=["class", "speed"]).to_csv(folder / "speeds.csv", index=False)
    with rasterio.open(demo / "inputs/elevation.tif") as source:
        height, profile = source.read(1, masked=True), source.profile | {"dtype": "uint8", "nodata": 0}
    with rasterio.open(folder / "land_cover.tif", "w", **profile) as cover:
        cover.write((1 + (height > np.quantile(height.compressed(), 2 / 3))).filled(0).astype("uint8"), 1)


@contextmanager
def served(results: Path) -> Iterator[str]:
    with subprocess.Popen([*COMMAND, "serve", results, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


def map_picture(page: Page, demo: Path, scratch: Path) -> None:
    write_campaign(demo, scratch)
    with served(demo / "results") as url:
        page.set_viewport_size(SCREEN)
        page.goto(url)
        (user := Planner(page)).wait()
        user.choose("Who", "under5")
        user.give(scratch / "clinics.csv")
        user.choose("Larger area", "district")
        user.give([scratch / name for name in ("district.gpkg", "roads.gpkg", "speeds.csv", "land_cover.tif")])
        user.enter("Minutes at most", str(MINUTES))
        user.enter("Item to supply", "doses")
        user.enter("People for each item", "0.9")
        user.field("Whole numbers that add up").check()
        user.wait()
        assert len(user.table) > 1  # which also fails if the page shows an error
        page.evaluate("document.activeElement.blur()")
        page.locator("#verdict").scroll_into_view_if_needed()
        page.mouse.move(0, 0)
        page.wait_for_load_state("networkidle")
        page.wait_for_timeout(1000)  # tiles fade in
        save("map", page.screenshot(), margin=0)


def main(demo: Path, scratch: Path) -> None:
    subprocess.run([*COMMAND, "demo", demo], check=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport=PAGE, device_scale_factor=SCALE, locale="en-GB")
        report_pictures(page, demo / "results")
        plots(page, demo / "results", scratch)
        design_picture(page, demo, scratch)
        methods_picture(page, demo / "results", scratch)
        map_picture(page, demo, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).absolute() if sys.argv[1:] else Path(folder, "demo"), Path(folder))
