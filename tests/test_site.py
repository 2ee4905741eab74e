"""The manual as a site: its generated pages, its size, and how it is built."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from docs.tools.references.__main__ import pages
from peoplegrid.cli import COMMANDS, main
from tests.conftest import ROOT

DOCS = ROOT / "docs"


def size(paths):
    return sum(path.stat().st_size for path in paths)


def test_the_references_are_current_and_within_their_budget():
    generated = pages()
    for path, text in generated.items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date: run `make docs`"
    assert size(generated) < 38_000


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_option_that_the_help_shows(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    shown = set(re.findall(r"^  (?:-\w.*?, )?(--[\w-]+)", capsys.readouterr().out, re.M))
    sections = dict(
        re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (DOCS / "reference/command.md").read_text(), re.M | re.S)
    )
    text = sections[command] + "".join(sections[other] for other in re.findall(r"\]\(#(\w+)\)", sections[command]))
    assert shown - set(re.findall(r"--[\w-]+", text)) == {"--help"}


def test_the_manual_is_within_its_budget():
    assert size(DOCS.rglob("*.md")) < 190_000
    assert 0 < size(DOCS.glob("guide/*.md")) < 70_000


def test_every_picture_is_shown_and_small():
    text = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *DOCS.rglob("*.md")])
    pictures = {path.name: path.stat().st_size for path in DOCS.glob("pictures/*")}
    assert set(re.findall(r"pictures/([\w-]+\.png)\)", text)) == pictures.keys()
    assert max(pictures.values()) < 200_000


def build(source, site):
    if not (ROOT / "node_modules/katex").is_dir():
        pytest.skip("KaTeX is not installed; run `npm install`")
    command = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", DOCS, source, site]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_broken_link_anchor_or_equation_fails_the_build(tmp_path):
    (tmp_path / "index.md").write_text("# One\n\n[a](absent.md) [b](methods.md#nowhere) [c](methods.md#1-two)\n")
    (tmp_path / "methods.md").write_text("# Methods\n\n## 1. Two\n\n$\\alpha$ and $\\nonsense$\n")
    done = build(tmp_path, tmp_path / "site")
    assert done.returncode
    assert [word for word in ("absent", "nowhere", "1-two", "nonsense", "alpha") if word in done.stderr] == [
        "absent",
        "nowhere",
        "nonsense",
    ]


def test_the_site_is_read_and_searched_without_a_network(tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    done = build(DOCS, tmp_path)
    assert done.returncode == 0, done.stderr
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        page, asked = browser.new_page(offline=True), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto((tmp_path / "methods.html").as_uri())
        assert page.locator(".katex-display").count() and "$" not in page.locator("article").inner_text()
        assert "KaTeX_Math" in page.evaluate(
            "document.fonts.ready.then(fonts => [...fonts].filter(f => f.status == 'loaded').map(f => f.family))"
        )
        page.get_by_placeholder("Search").fill("jobqueue")
        page.keyboard.press("Enter")
        expect(page.locator("#search-results")).to_contain_text("Config", timeout=60_000)
    assert [url for url in asked if not url.startswith(("file:", "data:"))] == []
