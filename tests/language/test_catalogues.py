import re
import string

import pandas as pd
import pytest

from peoplegrid.language import LANGUAGES, retell, speaking, tr
from peoplegrid.language.catalogue import STORED, translations
from peoplegrid.language.update import marked_messages
from peoplegrid.report import checks
from peoplegrid.report.sites import Errors

MESSAGES = [message for message in marked_messages() if message.id]


def fields(text):
    return {(name, form) for _, name, form, _ in string.Formatter().parse(text) if name}


@pytest.mark.parametrize("code", LANGUAGES[1:])
def test_every_message_is_translated_with_its_values_and_markup(code):
    known = translations(code)
    assert set(known) == {message.id for message in MESSAGES}, "run `make messages`, and translate what is new"
    for english, translated in known.items():
        assert fields(english) == fields(translated), english
        assert sorted(re.findall("<[^>]+>", english)) == sorted(re.findall("<[^>]+>", translated)), english


@pytest.mark.parametrize("counted", ["people", "households"])
def test_stored_english_is_retold_as_if_it_had_been_translated_at_once(counted):
    for message in (one.id for one in MESSAGES if STORED in one.auto_comments):
        values = {name: (1234 if form == "d" else 1234.5) if form else "X" for name, form in fields(message)}
        with speaking("en", counted):
            english = tr(message, **values)
        with speaking("fr", counted):
            assert retell(english) == tr(message, **values)


def test_no_value_is_named_like_the_word_that_a_run_of_households_replaces():
    assert not [message.id for message in MESSAGES if "people" in dict(fields(message.id))]


def test_a_verdict_in_french():
    bias, _ = checks.validation({"fold": Errors(0.032, 0.02, 0.95, 0.01)}, "clusters")
    worst = pd.DataFrame({"id": ["1,234.5"], "suspect": [True]})
    with speaking("fr"):
        assert retell(checks.size(1200, "counted areas").answer) == "Le modèle a appris de 1\u202f200 zones dénombrées."
        assert "grappes mises de côté, le modèle a prédit 3,2\xa0% d’habitants de plus" in retell(bias.answer)
        assert retell(checks.suspects(0.02, worst).answer).startswith("Les dénombrements de 1,234.5 ")  # an id
        assert retell("Words of an earlier version.") == "Words of an earlier version."
    with speaking("fr", "households"):
        assert "3,2\xa0% de ménages de plus" in retell(bias.answer.replace("people", "households"))
