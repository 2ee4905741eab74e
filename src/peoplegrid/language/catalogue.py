"""Reading a catalogue, and writing messages and numbers in its language."""

import contextlib
import datetime
import string
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peoplegrid.core.counted import PEOPLE
from peoplegrid.language.message import Message, count, later

if TYPE_CHECKING:
    from babel import Locale
    from babel.messages import Catalog

FOLDER = Path(__file__).parent
ENGLISH = "en"
LANGUAGES = (ENGLISH, *sorted({path.stem for path in FOLDER.glob("*.po")} - {ENGLISH}))
DATE = later("{day} {month} {year}")
FIRST_OF_MONTH = later("1 {month} {year}")  # French writes it as an ordinal
PLURAL_CATEGORIES = ("zero", "one", "two", "few", "many", "other")  # Unicode's, in the order of a catalogue's forms
Forms = dict[str, str]  # by plural category. A message that counts nothing has only "other"


def check_language(code: str) -> str:
    if code not in LANGUAGES:
        raise ValueError(f"choose one of {', '.join(LANGUAGES)}")
    return code


def read_catalogue(code: str) -> "Catalog":
    from babel.messages.pofile import read_po

    with (FOLDER / f"{code}.po").open("rb") as file:
        return read_po(file, abort_invalid=True)


@cache
def translations(code: str, counted: str) -> dict[str, Forms]:
    """By English message, in the singular or the plural. One that is missing or marked fuzzy stays in English.

    A run that does not count people takes a message from the entry whose context is what it counts, if there is one.
    """
    if (code, counted) == (ENGLISH, PEOPLE):
        return {}
    categories = [one for one in PLURAL_CATEGORIES if one in _locale(code).plural_form.tags]
    found = {} if counted == PEOPLE else dict(translations(code, PEOPLE))
    for message in read_catalogue(code):
        keys, texts = ([one] if isinstance(one, str) else list(one or []) for one in (message.id, message.string))
        if message.id and all(texts) and not message.fuzzy and (message.context or PEOPLE) == counted:
            forms = dict(zip(categories, texts[:-1], strict=False)) | {"other": texts[-1]}
            found |= dict.fromkeys(keys, forms)
    return found


@cache
def _locale(code: str) -> "Locale":
    from babel import Locale

    return Locale.parse(code)


@cache
def _number_marks(code: str) -> dict[int, str]:
    from babel import numbers

    percent = numbers.format_percent(0, locale=code).replace("0", "")
    return str.maketrans({",": numbers.get_group_symbol(code), ".": numbers.get_decimal_symbol(code), "%": percent})


@dataclass(frozen=True)
class Language(string.Formatter):
    code: str
    counted: str = PEOPLE

    def translate(self, message: str, /, **values: Any) -> str:
        forms = translations(self.code, self.counted).get(message, {"other": message})
        category = _locale(self.code).plural_form(count(values)) if len(forms) > 1 else "other"
        return self.format(forms.get(category, forms["other"]), **values)

    def format_field(self, value: Any, format_spec: str) -> str:
        """A number takes the language's marks. In a stored message it is already text, in English."""
        if isinstance(value, datetime.date):
            return self.date(value)
        if not format_spec:
            return self.retell(value) if isinstance(value, Message) else str(value)
        return self.number(value if isinstance(value, str) else format(value, format_spec))

    def number(self, english: str) -> str:
        """From 1,234.5% to 1 234,5 %, for example."""
        return english if self.code == ENGLISH else english.translate(_number_marks(self.code))

    def date(self, day: datetime.date) -> str:
        """As 2027-07-01 in English, and in words in other languages."""
        if self.code == ENGLISH:
            return day.isoformat()
        month = _locale(self.code).months["format"]["wide"][day.month]
        return self.translate(FIRST_OF_MONTH if day.day == 1 else DATE, day=day.day, month=month, year=day.year)

    def retell(self, text: str) -> str:
        """Plain text: a message in this language, or any other text as it is."""
        if isinstance(text, Message) and text.template in translations(self.code, self.counted):
            values: dict[str, Any] = dict(text.values)
            with contextlib.suppress(KeyError, ValueError):
                values["date"] = datetime.date.fromisoformat(values["date"])
            return self.translate(text.template, **values)
        return str(text)
