"""Sphinx's settings for the manual. `make docs` builds it."""

import sys
import tomllib
from pathlib import Path

from sphinx.application import Sphinx

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

GUIDE = ["first-map", "survey", "model", "demography", "forecasts", "zones", "campaign", "publishing", "running"]
REFERENCE = ["inputs", "config", "command", "python", "http", "results", "store"]
NAVIGATION = {
    "Guide": [f"guide/{page}" for page in GUIDE],
    "Methods": ["methods"],
    "Evidence": ["evidence"],
    "Reference": [f"reference/{page}" for page in REFERENCE],
    "Contributing": ["contributing"],
}

project = "peoplegrid"
release = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
extensions = ["myst_parser", "docs.tools.equations"]
exclude_patterns = ["tools"]
highlight_language = "text"
smartquotes = False  # they would turn the -- of an option into a dash

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

html_theme = "furo"
html_title = f"{project} {release}"
html_math_renderer = "katex"  # the default would load MathJax from the internet
html_static_path = ["tools/static"]
html_css_files = ["manual.css"]
html_copy_source = html_show_copyright = html_use_index = False


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Sphinx takes the navigation from directives on the first page, which GitHub would show as code."""
    if page == "index":
        for caption, pages in NAVIGATION.items():
            source[0] += "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *pages, "```", ""])


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
