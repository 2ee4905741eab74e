"""The map's page, in the language of the browser or of its switch."""

from pathlib import Path

import jinja2
from babel import Locale

from peoplegrid.language import ENGLISH, LANGUAGES, speaking, tr
from peoplegrid.language.catalogue import translations

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def preferred_language(accept_language: str) -> str:
    """The first of a browser's languages that there is a catalogue for. Browsers list them best first."""
    tags = (entry.split(";")[0].strip().lower() for entry in accept_language.split(","))
    return next((code for tag in tags if (code := tag.split("-")[0]) in LANGUAGES), ENGLISH)


def render_page(code: str, counted: str, *, has_report: bool) -> str:
    """The page carries the messages that its scripts need."""
    with speaking(code, counted):
        messages = translations(code, counted)
        others = {other: str(Locale.parse(other).display_name).capitalize() for other in LANGUAGES if other != code}
        page = TEMPLATES.get_template("index.html")
        return page.render(tr=tr, language=code, others=others, messages=messages, has_report=has_report)
