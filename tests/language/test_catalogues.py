import datetime
import pickle
import re
import string

import pandas as pd
import pytest

from peoplegrid.core.counted import COUNTED
from peoplegrid.core.files import write_json
from peoplegrid.core.layout import Layout
from peoplegrid.language import LANGUAGES, retell, speaking, stored, tr
from peoplegrid.language.catalogue import read_catalogue, translations
from peoplegrid.language.update import marked_messages
from peoplegrid.population.zones import UNVISITED
from peoplegrid.query.verdict import MESSAGES_KEY, Finding, Verdict, read_verdict
from peoplegrid.report import checks
from peoplegrid.report.sites import HeldOutErrors

MESSAGES = [one.id if one.pluralizable else (one.id,) for one in marked_messages("fr") if one.id]  # with any plural


def fields(text):
    return {(name, form) for _, name, form, _ in string.Formatter().parse(text) if name}


@pytest.mark.parametrize("code", LANGUAGES)
def test_every_message_is_translated_with_its_values_and_markup(code):
    done = [one for one in read_catalogue(code) if one.string and all(one.string) and not one.fuzzy]
    wanted, found = ({(one.id, one.context) for one in entries if one.id} for entries in (marked_messages(code), done))
    assert found == wanted, "run `make messages`, and translate what is new"
    for english, forms in (entry for counted in COUNTED for entry in translations(code, counted).items()):
        for translated in forms.values():
            assert fields(english) == fields(translated), english
            assert sorted(re.findall("<[^>]+>", english)) == sorted(re.findall("<[^>]+>", translated)), english


@pytest.mark.parametrize("counted", ["people", "households"])
def test_stored_english_is_retold_as_if_it_had_been_translated_at_once(counted):
    for forms in MESSAGES:
        values = {name: (1234 if form == "d" else 1234.5) if form else "7" for name, form in fields(forms[0])}
        message = pickle.loads(pickle.dumps(stored(*forms).format(**values)))  # as errors pass between processes
        assert message == forms[-1].format(**values)
        with speaking("fr", counted):
            assert retell(message) == tr(*forms, **values)


def test_each_language_chooses_its_own_plural_and_writes_its_own_dates():
    forms = "{who} aged {n:d} year or over", "{who} aged {n:d} years or over"
    messages = [stored(*forms).format(who="X", n=n) for n in (0, 1, 2)]
    assert messages == ["X aged 0 years or over", "X aged 1 year or over", "X aged 2 years or over"]
    with speaking("fr") as french:
        assert list(map(retell, messages)) == ["X de 0 an et plus", "X de 1 an et plus", "X de 2 ans et plus"]
        assert [french.date(datetime.date(2028, 1, day)) for day in (1, 21)] == ["1er janvier 2028", "21 janvier 2028"]


def test_users_text_is_never_taken_for_a_message():
    lacking = stored("{name} has no column `{column}`. It has {columns}. {hint}")
    with speaking("fr"):
        told = retell(lacking.format(name="none", column="{row}", columns=stored("none"), hint="total"))
    assert told.startswith("none n’a pas de colonne `{row}`") and told.endswith("aucune. total")


def test_a_run_of_households_has_whole_sentences_and_leaves_users_text_alone():
    remark = UNVISITED.format(share=0.5, regions="People's Park")
    with speaking("en", "households"):
        assert retell(remark) == "50% of its households live where the survey did not go (People's Park)"
    with speaking("fr", "households"):
        assert retell(remark) == "50\xa0% des ménages vivent là où l’enquête n’est pas allée (People's Park)"


def test_a_verdict_in_french():
    bias, _ = checks.validation({"fold": HeldOutErrors(0.032, 0.02, 0.95, 0.01)}, stored("clusters"))
    size = checks.size(1200, stored("counted areas"))
    worst = pd.DataFrame({"id": ["1,234.5"], "suspect": [True]})
    with speaking("fr"):
        assert retell(size.answer) == "Le modèle repose sur 1\u202f200 zones dénombrées."
        assert "grappes mises de côté, le modèle a prédit 3,2\xa0% d’habitants de plus" in retell(bias.answer)
        assert retell(checks.suspects(0.02, worst).answer).startswith("Les dénombrements de 1,234.5 ")  # an id
        assert retell("Words of an earlier version.") == "Words of an earlier version."
    with speaking("fr", "households"):
        assert "3,2\xa0% de ménages de plus" in retell(bias.answer)


def test_a_saved_verdict_is_translated_and_holds_no_more_digits_than_its_text(tmp_path):
    found = checks.validation({"fold": HeldOutErrors(0.0321987, 0.005, 0.95, 0.01)}, stored("clusters"))
    verdict = Verdict([Finding(one.question, one.grade, one.answer, one.rule) for one in found])
    write_json(tmp_path / "stac.json", {"properties": verdict.as_properties()})
    assert "321987" not in (tmp_path / "stac.json").read_text()
    with speaking("fr"):
        assert "grappes mises de côté, le modèle a prédit 3,2" in retell(
            read_verdict(Layout(tmp_path)).concerns[0].answer
        )

    english_only = {key: value for key, value in verdict.as_properties().items() if key != MESSAGES_KEY}
    write_json(tmp_path / "stac.json", {"properties": english_only})
    earlier = read_verdict(Layout(tmp_path))
    with speaking("fr"):
        assert earlier == verdict and retell(earlier.headline) == "À utiliser avec prudence"
        assert retell(earlier.concerns[0].answer).startswith("For clusters that were held back")
