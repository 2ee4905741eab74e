"""The words in which published tables name sexes and ages, in English, French, Spanish and Portuguese."""

import re
import unicodedata
from collections.abc import Iterable

from peoplegrid.age_sex.bands import Band, parse_band

_FEMALE = "f females? wom[ae]n girls? fmle femmes? feminin[eo]? femenino mujer(?:es)? mulher(?:es)?"
_MALE = "m h males? m[ae]n boys? mle hommes? masculin[eo]? hombres? varon(?:es)? home(?:m|ns)"
_BOTH = "t b total all both btsx persons ensemble tous deux ambos todos"
# What `parse_band` calls each of the other wordings. They are replaced in this order.
_AGE_WORDS = {
    r">=?\s*(\d+)|≥\s*(\d+)|\bover (\d+)": r"\1\2\3 plus",
    r"\+|\b(?:(?:and|or|&|et|ou|y|o|e) )?(?:over|above|older|more|up|plus|mas|mais)\b": " plus",
    r"<|\b(?:less than|lt|moins d[e']|menos de|menor(?:es)? de)": "under ",
    r"\b(?:age[ds]?|years?|yrs?|y|old|ans?|anos?|de|edad|sexes|sexos|pop|population)\b": "",
    r"(?<=\d) +(?:a|to) +(?=\d)": " ",
}


def _plain(label: str) -> str:
    """In lower case, without accents, and with a space between a word and a number."""
    letters = "".join(sign for sign in unicodedata.normalize("NFKD", label) if not unicodedata.combining(sign))
    return re.sub(r"[\s_.()–-]+|(?<=[a-z])(?=\d)|(?<=\d)(?=[a-z])", " ", letters.casefold()).strip()


def sex_of(label: str) -> str | None:
    """The sex that a word names: "f", "m", "" for both, or None if it names none."""
    word = re.sub(r"^(?:les|sexe|sexo) | (?:sexes|sexos)$", "", _plain(label))
    words = {"f": _FEMALE, "m": _MALE, "": _BOTH}
    return next((sex for sex in words if re.fullmatch(words[sex].replace(" ", "|"), word)), None)


def sexes_of(labels: Iterable[str]) -> dict[str, str | None]:
    """The sex of each label in a column. Beside H for hombre or homme, M could be mujer or male, so it names none."""
    plain = {label: _plain(label) for label in set(labels)}
    return {label: None if word == "m" and "h" in plain.values() else sex_of(word) for label, word in plain.items()}


def band_of(label: str) -> Band | None:
    """Read a heading such as T_00_04, <1 year, Femmes 15 à 19 ans or 80 and over."""
    if band := parse_band(label):
        return band
    if re.fullmatch(r"(?:[thb]|pop|population)[ _]?\d+|.*\dm", label.casefold()):  # a question, a year, or months
        return None
    ages = _plain(label)
    for wording, meaning in _AGE_WORDS.items():
        ages = re.sub(wording, meaning, ages)
    words = ages.split()
    sexes = [sex for word in words if (sex := sex_of(word)) is not None]
    band = parse_band(" ".join(word for word in words if sex_of(word) is None))
    return band._replace(sex="".join(sexes)) if band and len(sexes) <= 1 else None
