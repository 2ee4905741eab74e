"""The languages of the map, the workbook and the report. Each is one gettext catalogue in this folder.

Three functions mark a message for the catalogues, in Python, JavaScript and templates alike:

- `tr` translates it at once.
- `later` marks a constant, which is passed to `tr` where it is used.
- `stored` makes a `Message`: English for a result or an error whose reader is not known yet, such as a verdict.
  Its `format` fills it in, and `retell` translates it.

Values go in braces, as for `str.format`. One that has a format, such as `{share:.1%}`, is a number.
A message that counts something is given in the singular and the plural, and its value `n` chooses the form.
Messages speak of people. For a run that counts something else, each catalogue words those messages again, whole.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from peoplegrid.core.counted import PEOPLE
from peoplegrid.language.catalogue import ENGLISH, LANGUAGES, Language, check_language
from peoplegrid.language.message import in_english, later, stored

__all__ = ["ENGLISH", "LANGUAGES", "check_language", "current", "later", "retell", "speaking", "stored", "tr"]

_current: ContextVar[Language] = ContextVar("language")


def current() -> Language:
    return _current.get(Language(ENGLISH))


@contextmanager
def speaking(code: str, counted: str = PEOPLE) -> Iterator[Language]:
    """Use a language in this thread, in the words for what the run counts."""
    token = _current.set(Language(code, counted))
    try:
        yield current()
    finally:
        _current.reset(token)


def tr(message: str, plural: str | None = None, /, **values: Any) -> str:
    return current().translate(in_english(message, plural, values), **values)


def retell(text: str) -> str:
    return current().retell(text)
