"""The config section that says what the results are called and who publishes them."""

import re
import unicodedata
from typing import Self

from pydantic import field_validator

from peoplegrid.config.base import Section


class About(Section):
    title: str | None = None
    """The title of the data set. By default, `name` written as words."""
    publisher: str | None = None
    """The organisation that publishes it, which is the author in its citation."""
    licence: str | None = None
    """The terms on which it may be used. Catalogues recognise an SPDX identifier, such as `CC-BY-4.0`."""
    contact: str | None = None
    """Where its users can ask questions, such as an email address."""

    @field_validator("*")
    @classmethod
    def _on_one_line(cls, text: str | None) -> str | None:
        """GeoTIFF tags and a workbook's properties are XML, which cannot hold control characters."""
        spaced = "".join(" " if unicodedata.category(sign) == "Cc" else sign for sign in text or "")
        return re.sub(" +", " ", spaced).strip() or None

    def titled(self, name: str) -> Self:
        """With a title, if it has none, from the run's name: `demo_population_v1_0` gives "Demo population v1.0"."""
        words = re.sub(r"(?<=_v)\d+(_\d+)+$", lambda version: version[0].replace("_", "."), name).replace("_", " ")
        return self.model_copy(update={"title": self.title or words[:1].upper() + words[1:]})

    @property
    def given(self) -> dict[str, str]:
        return self.model_dump(exclude_none=True)
