import shutil

import numpy as np
import openpyxl
import pytest

from peoplegrid.cli import main
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import write_json
from tests.query.support import box, frame, point, raster

WARDS = frame(box(0, 0, 70, 120), box(70, 0, 150, 120), district="D", ward=["total", "not reached"])


def test_only_our_own_words_change(aged, tmp_path):
    depth = raster(tmp_path / "depth.tif", np.indices((12, 15))[0].astype("f4"), size=1000)
    asked = {"id": ["district", "ward"], "group": "6_59m", "by": depth, "breaks": [2.5], "above": 1500}
    english = aged.aggregate(WARDS, **asked)
    french = aged.aggregate(WARDS, language="fr", output=tmp_path / "plan.xlsx", **asked)
    words = ["class", "counted", "note"]
    assert french.drop(columns=words).equals(english.drop(columns=words))
    assert french.loc[2, words].tolist() == [
        "moins de 2,5",
        "habitants de 6 à 59 mois",
        "87,5\xa0% de sa surface est cartographiée",
    ]
    book = openpyxl.load_workbook(tmp_path / "plan.xlsx")
    assert {"Habitants de 6 à 59 mois", "Borne basse", "Probabilité de dépasser 1\u202f500", "Sous-total"} <= {
        cell for row in book["Plan"].values for cell in row
    }
    assert "modèle de langage" in dict(book["À propos"].values)["Traduction"]
    with pytest.raises(InputError, match="choose one of en, fr"):
        aged.aggregate(WARDS, language="french")


def test_answers_hold_plain_text(aged, tmp_path):
    """xarray, for one, cannot save a mixture of `str` and a subclass."""
    depth = raster(tmp_path / "depth.tif", np.indices((12, 15))[0].astype("f4"), size=1000)
    asked = {"id": "ward", "group": "under5", "by": depth, "breaks": [2.5]}
    table, draws = aged.aggregate(WARDS, **asked), aged.draws(WARDS, **asked)
    texts = [*table[["class", "counted", "note"]].to_numpy().ravel(), *draws["note"].values]
    assert any("is mapped" in text for text in texts) and {type(text) for text in texts} == {str}


def test_the_command_prints_french_and_still_fails_if_no_facility_has_an_estimate(results, tmp_path, capsys):
    frame(point(20, 20), name=["A"]).to_file(clinics := tmp_path / "clinics.gpkg")
    frame(box(100, 100, 140, 120)).to_file(within := tmp_path / "within.gpkg")
    options = ["--id", "name", "--nearest", "--within", str(within), "--language", "fr"]
    assert main(["zones", str(results.layout.root), str(clinics), *options]) == 1
    printed = capsys.readouterr().out
    assert "non desservis" in printed and "entité 1 : la structure n’est dans aucune" in printed
    assert f"{results.total()['mean'][0]:,.1f}".replace(",", "\u202f").replace(".", ",") in printed

    households = shutil.copytree(results.layout.root, tmp_path / "households")
    about = results.store.about
    write_json(households / "store/store.json", about | {"labels": about["labels"] | {"counted": "households"}})
    assert main(["zones", str(households), str(clinics), *options]) == 1
    assert "ménages" in capsys.readouterr().out
