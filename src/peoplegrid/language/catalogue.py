"""Reading a catalogue, and writing messages and numbers in its language."""

import re
import string
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peoplegrid.core.counted import PEOPLE
from peoplegrid.language.message import Message

if TYPE_CHECKING:
    from babel.messages import Catalog

FOLDER = Path(__file__).parent
ENGLISH = "en"
LANGUAGES = (ENGLISH, *sorted(path.stem for path in FOLDER.glob("*.po")))
# How a message about people becomes one about households. The first pair is for languages that elide, as French does.
FOR_HOUSEHOLDS = {"of people": "of households", "people": "households", "People": "Households"}


def check_language(code: str) -> str:
    if code not in LANGUAGES:
        raise ValueError(f"choose one of {', '.join(LANGUAGES)}")
    return code


def read_catalogue(code: str) -> "Catalog":
    from babel.messages.pofile import read_po

    with (FOLDER / f"{code}.po").open("rb") as file:
        return read_po(file, abort_invalid=True)


@cache
def translations(code: str) -> dict[str, str]:
    """By English message. One that is missing or marked fuzzy stays in English."""
    if code == ENGLISH:
        return {}
    messages = read_catalogue(code)
    return {str(one.id): str(one.string) for one in messages if one.id and one.string and not one.fuzzy}


@cache
def _number_marks(code: str) -> dict[int, str]:
    from babel import numbers

    percent = numbers.format_percent(0, locale=code).replace("0", "")
    return str.maketrans({",": numbers.get_group_symbol(code), ".": numbers.get_decimal_symbol(code), "%": percent})


@dataclass(frozen=True)
class Language(string.Formatter):
    code: str
    counted: str = PEOPLE

    def template(self, message: str) -> str:
        """The translation with its braces unfilled."""
        known = translations(self.code)
        if self.counted == PEOPLE:
            return known.get(message, message)
        message = "People" if message == "Population" else message  # the title of a layer
        text = known.get(message, message)
        for people, households in FOR_HOUSEHOLDS.items():
            text = re.sub(rf"\b{re.escape(known.get(people, people))}\b", known.get(households, households), text)
        return text

    def translate(self, message: str, /, **values: Any) -> str:
        return self.format(self.template(message), **values)

    def format_field(self, value: Any, format_spec: str) -> str:
        """A number takes the language's marks. In a stored message it is already text, in English."""
        if not format_spec:
            return self.retell(value) if isinstance(value, Message) else str(value)
        return self.number(value if isinstance(value, str) else format(value, format_spec))

    def number(self, english: str) -> str:
        """From 1,234.5% to 1 234,5 %, for example."""
        return english if self.code == ENGLISH else english.translate(_number_marks(self.code))

    def retell(self, text: str) -> str:
        """Plain text: a message in this language, or any other text as it is."""
        if self.code != ENGLISH and isinstance(text, Message) and text.template in translations(self.code):
            return self.translate(text.template, **text.values)
        return str(text)
