"""Using the map as a person would."""

import io
import re

import openpyxl
import pandas as pd
import pytest
from playwright.sync_api import expect

PHONE, DESKTOP = {"width": 360, "height": 560}, {"width": 1400, "height": 900}


def geojson(name, features):
    return file(name, features.to_crs(4326).to_json(drop_id=True).encode())


def file(name, content):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": content}


class Planner:
    def __init__(self, page):
        self.page = page
        self.error = page.locator("#error")

    def wait(self):
        self.page.wait_for_selector("body[data-busy=false]")

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def enter(self, label, text):
        self.field(label).fill(text)
        self.page.keyboard.press("Tab")
        self.wait()

    def choose(self, label, value):
        self.field(label).select_option(value)
        self.wait()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.wait()

    def open(self, text):
        self.page.get_by_text(text, exact=True).click()

    def click_map(self, x=400, y=280, times=1):
        self.page.locator("#map").click(position={"x": x, "y": y}, click_count=times)
        self.wait()

    def give(self, files, field="#file"):
        self.page.locator(field).set_input_files(files)
        self.wait()

    def tab_to(self, selector):
        """Forwards or backwards, whichever is shorter."""
        direction = """selector => {
          const here = document.activeElement, target = document.querySelector(selector);
          if (here === target) return null;
          return here.compareDocumentPosition(target) & Node.DOCUMENT_POSITION_FOLLOWING ? "Tab" : "Shift+Tab";
        }"""
        for _ in range(40):
            if not (key := self.page.evaluate(direction, selector)):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"Tab never reaches {selector}")

    def keys(self, selector, text="", then="Enter"):
        self.tab_to(selector)
        if text:
            self.page.keyboard.press("Control+A")
            self.page.keyboard.insert_text(text)
        self.page.keyboard.press(then)
        self.wait()

    def column(self, name):
        return self.page.locator(f"#rows .{name}").all_text_contents()

    @property
    def table(self):
        """Each row's estimate by name."""
        assert not self.error.is_visible(), self.error.text_content()
        means = [float(re.sub(r"[^\d.]", "", text) or "nan") for text in self.column("mean")]
        return dict(zip(self.column("name"), means, strict=True))

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def download(self, kind):
        self.page.locator("#format").select_option(kind)
        with self.page.expect_download() as download:
            self.page.locator("#download").click()
        return download.value.path()

    def csv(self):
        return pd.read_csv(self.download("csv"), dtype={"id": str})

    def book(self):
        """The rows of each sheet of the workbook."""
        return sheets(io.BytesIO(self.download("xlsx").read_bytes()))


def sheets(path):
    return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(path)}


def shown(table):
    return pytest.approx(dict(zip(table["id"], table["mean"], strict=True)), abs=0.5)
