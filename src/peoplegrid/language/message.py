"""English that is written before its reader is known, and can be translated later."""

import string
from collections.abc import Mapping
from typing import Any


class Message(str):
    """A text that remembers its template, which is its key in the catalogues, and the values that filled it.

    Each value is kept as the text shows it, such as "3.2%", so a saved message reveals no more than its text does.
    A value may be a message itself. Slicing or joining messages gives plain text, which is not translated.
    """

    template: str
    values: dict[str, str]
    plural: str | None = None  # of a template that is not yet filled

    @classmethod
    def of(cls, text: str, template: str, values: dict[str, str]) -> "Message":
        message = cls(text)
        message.template, message.values = template, values
        return message

    def format(self, **values: Any) -> "Message":  # type: ignore[override]
        template = in_english(self.template, self.plural, values)
        shown = {
            name: values[name] if isinstance(values[name], Message) else format(values[name], form or "")
            for _, name, form, _ in string.Formatter().parse(template)
            if name
        }
        return Message.of(template.format(**values), template, shown)


def stored(template: str, plural: str | None = None) -> Message:
    message = Message.of(template, template, {})
    message.plural = plural
    return message


def later(message: str) -> str:
    return message


def says(text: str, message: Message) -> bool:
    """Whether a text is this message, with any values."""
    return isinstance(text, Message) and text.template == message.template


def count(values: Mapping[str, Any]) -> float:
    """The number that chooses a plural form. In a stored message it is already text, in English."""
    return float(str(values["n"]).replace(",", ""))


def in_english(singular: str, plural: str | None, values: Mapping[str, Any]) -> str:
    return singular if plural is None or count(values) == 1 else plural


def as_json(text: str) -> str | dict[str, Any]:
    if not isinstance(text, Message):
        return text
    values = {name: as_json(value) for name, value in text.values.items()}
    return {"text": str(text), "template": text.template, "values": values}


def from_json(saved: str | Mapping[str, Any]) -> str:
    if isinstance(saved, str):
        return saved
    values = {name: from_json(value) for name, value in saved["values"].items()}
    return Message.of(saved["text"], saved["template"], values)
