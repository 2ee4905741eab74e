import re

from peoplegrid.cli import main
from peoplegrid.config import Config
from peoplegrid.config.load import load_config


def test_the_template_loads_as_written_and_with_every_setting_switched_on(tmp_path):
    assert main(["init", str(tmp_path / "new")]) == 0
    path = tmp_path / "new" / "config.yaml"
    assert load_config(path).survey.path == str(tmp_path / "new" / "clusters.gpkg")
    path.write_text(re.sub(r"(?m)^( *)# ", r"\1", path.read_text()))
    assert load_config(path).model_fields_set == set(Config.model_fields)


def test_an_existing_config_is_kept(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text("mine")
    assert main(["init", str(tmp_path)]) == 1
    assert "exists already" in capsys.readouterr().err
    assert (tmp_path / "config.yaml").read_text() == "mine"
