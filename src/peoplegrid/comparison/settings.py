"""What differs between the configs, the input files and the software of two runs."""

import json
from typing import Any

import pandas as pd

from peoplegrid.config.nested import differences
from peoplegrid.core.dates import as_date
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import Layout
from peoplegrid.language import tr
from peoplegrid.report.variants import changes

DATES = ("surveyed", "target", "date")  # the keys whose numbers are years with a fraction


def differing_settings(ours: Layout, theirs: Layout) -> pd.DataFrame | None:
    """The columns setting, run and other. None if either folder has no manifest.

    A copy for publication records only some sections and files, so only those that both runs record are compared.
    """
    paths = [layout.root / "manifest.json" for layout in (ours, theirs)]
    if not all(path.is_file() for path in paths):
        return None
    one, other = (read_json(path) for path in paths)
    sections = [key for key in one["config"] if key in other["config"] and key != "output"]
    configs = [{key: _dated(key, manifest["config"][key]) for key in sections} for manifest in (one, other)]
    hashes = [_hashes(manifest) for manifest in (one, other)]
    shared = [key for key in hashes[0] if key in hashes[1]]
    moved = {f"{key}.path" for key in shared if hashes[0][key] == hashes[1][key]}  # the same file in another place
    rows = [
        (key, _brief(key, ours, one["config"]), _brief(key, theirs, other["config"]))
        for key, ours, theirs in differences(*configs)
        if key not in moved
    ]
    contents = differences(*({key: found[key] for key in shared} for found in hashes))
    rows += [(tr("contents of {name}", name=key), ours, theirs) for key, ours, theirs in contents]
    versions = differences(one["versions"], other["versions"])
    rows += [(tr("version of {name}", name=key), ours, theirs) for key, ours, theirs in versions]
    return pd.DataFrame([(key, *map(_shown, values)) for key, *values in rows], columns=["setting", "run", "other"])


def _dated(key: str, value: Any) -> Any:
    """With its dates as days."""
    if isinstance(value, dict):
        return {name: _dated(name, part) for name, part in value.items()}
    return as_date(value).isoformat() if key in DATES and isinstance(value, int | float) else value


def _brief(key: str, value: Any, config: dict[str, Any]) -> Any:
    """A variant that only one run has is given by what it changes in that run's main model."""
    section, _, name = key.partition(".variants.")
    if value and section == "validation" and name in config[section]["variants"]:
        return "; ".join(changes(config["model"], value)) or tr("the same as the main model")
    return value


def _hashes(manifest: dict[str, Any]) -> dict[str, str]:
    """The start of the SHA-256 of each input's files."""
    found: dict[str, list[str]] = {}
    for entry in manifest["inputs"]:
        found.setdefault(entry["key"], []).append(entry["sha256"][:12])
    return {key: " ".join(sorted(hashes)) for key, hashes in found.items()}


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        value = {key: part for key, part in value.items() if part not in (None, {}, [])}
    return (
        tr("not set") if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )
