"""Keeping users' names as text in the tables that we write."""

import re

_FORMULA = re.compile(r"(?![+-]?[\d.,]+\Z)\s*[=+@-]|[\t\r]")


def as_text(value: object) -> object:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
