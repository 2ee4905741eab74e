from peoplegrid.comparison.settings import differing_settings
from peoplegrid.core.files import write_json
from peoplegrid.core.layout import Layout


def test_a_new_variant_is_given_by_what_it_changes_and_dates_as_days(tmp_path):
    model = {"spatial": True, "effects": None}
    runs = {"new": ({"plain": model | {"effects": []}}, 2013.495890410959), "old": ({}, 2010)}
    for name, (variants, target) in runs.items():
        config = {"model": model, "validation": {"variants": variants}, "projection": {"target": target}}
        (tmp_path / name).mkdir()
        write_json(tmp_path / name / "manifest.json", {"config": config, "inputs": [], "versions": {}})
    assert differing_settings(*(Layout(tmp_path / name) for name in runs)).to_numpy().tolist() == [
        ["validation.variants.plain", "effects: all → none", "not set"],
        ["projection.target", "2013-07-01", "2010-01-01"],
    ]
