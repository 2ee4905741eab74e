"""Bring the catalogues up to date with the source: `python -m peoplegrid.language.update [NEW_LANGUAGE ...]`."""

import re
import sys

from babel.messages import Catalog
from babel.messages.extract import extract_javascript, extract_python
from babel.messages.pofile import write_po
from jinja2.ext import babel_extract

from peoplegrid.core.counted import COUNTED, PEOPLE
from peoplegrid.language.catalogue import ENGLISH, FOLDER, LANGUAGES, read_catalogue

EXTRACTORS = {".py": extract_python, ".js": extract_javascript, ".html": babel_extract}
MARKERS = dict.fromkeys(["tr", "later", "stored"])
OPTIONS = {"parse_template_string": True, "silent": "false"}
ABOUT_PEOPLE = re.compile(r"\b[Pp]eople\b|^Population$")


def marked_messages(code: str) -> Catalog:
    """What a language's catalogue must hold: each message, and again for each other count if it is about people."""
    found = Catalog()
    for path in sorted(path for path in FOLDER.parent.rglob("*") if path.suffix in EXTRACTORS):
        with path.open("rb") as file:
            calls = list(EXTRACTORS[path.suffix](file, MARKERS, [], OPTIONS))  # type: ignore[operator]
        for _, _, arguments, _ in calls:
            message, plural, *_ = (*arguments, None) if isinstance(arguments, tuple) else (arguments, None)
            if not message:
                continue
            key = (message, plural) if plural and "{n" in plural else message
            if code != ENGLISH:
                found.add(key, locations=[(path.relative_to(FOLDER.parent).as_posix(), 0)])
            for counted in COUNTED if ABOUT_PEOPLE.search(message) else ():
                if counted != PEOPLE:
                    found.add(key, context=counted)
    return found


def update(code: str) -> None:
    catalogue = read_catalogue(code) if code in LANGUAGES else Catalog(code, project="peoplegrid", fuzzy=False)
    catalogue.update(marked_messages(code), no_fuzzy_matching=True, update_creation_date=False)
    for message in catalogue:
        message.flags.discard("python-format")  # Babel takes "95% interval" for a printf format
    with (FOLDER / f"{code}.po").open("wb") as file:
        write_po(file, catalogue, width=120, ignore_obsolete=True, include_lineno=False)


if __name__ == "__main__":
    for language in sorted({*LANGUAGES, *sys.argv[1:]}):
        update(language)
