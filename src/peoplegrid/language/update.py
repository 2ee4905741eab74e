"""Bring the catalogues up to date with the source: `python -m peoplegrid.language.update [NEW_LANGUAGE ...]`."""

import ast
import re
import sys

from babel.messages import Catalog
from babel.messages.pofile import write_po

from peoplegrid.language.catalogue import DATES, ENGLISH, FOLDER, FOR_HOUSEHOLDS, LANGUAGES, read_catalogue

STRINGS = r"""(?:(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')\s*)+"""  # one, or several that are adjacent
# One pattern serves Python, JavaScript and Jinja: a marking function, a message, and perhaps its plural.
MARKED = re.compile(rf"\b(?:tr|later|stored)\(\s*({STRINGS}(?:,\s*{STRINGS})?)")


def marked_messages() -> Catalog:
    found = Catalog()
    for word in (*FOR_HOUSEHOLDS, *FOR_HOUSEHOLDS.values(), *DATES):
        found.add(word, locations=[("language/catalogue.py", 0)])
    for path in sorted(path for path in FOLDER.parent.rglob("*") if path.suffix in (".py", ".js", ".html")):
        place = path.relative_to(FOLDER.parent).as_posix()
        for strings in MARKED.findall(path.read_text(encoding="utf-8")):
            found.add(ast.literal_eval(f"({strings})"), locations=[(place, 0)])
    for message in found:
        message.flags.discard("python-format")  # Babel takes "95% interval" for a printf format
    return found


def update(code: str) -> None:
    catalogue = read_catalogue(code) if code in LANGUAGES else Catalog(code, project="peoplegrid", fuzzy=False)
    catalogue.update(marked_messages(), no_fuzzy_matching=True, update_creation_date=False)
    for message in catalogue:
        message.flags.discard("python-format")
    with (FOLDER / f"{code}.po").open("wb") as file:
        write_po(file, catalogue, width=120, ignore_obsolete=True, include_lineno=False)


if __name__ == "__main__":
    for language in sorted({*LANGUAGES, *sys.argv[1:]} - {ENGLISH}):
        update(language)
