"""What differs between the configs, the input files and the software of two runs."""

import json
from typing import Any

import pandas as pd

from peoplegrid.config.nested import differences
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import Layout
from peoplegrid.language import tr


def differing_settings(ours: Layout, theirs: Layout) -> pd.DataFrame | None:
    """The columns setting, run and other. None if either folder has no manifest.

    A copy for publication records only some sections and files, so only those that both runs record are compared.
    """
    paths = [layout.root / "manifest.json" for layout in (ours, theirs)]
    if not all(path.is_file() for path in paths):
        return None
    one, other = (read_json(path) for path in paths)
    sections = [key for key in one["config"] if key in other["config"] and key != "output"]
    configs = [{key: manifest["config"][key] for key in sections} for manifest in (one, other)]
    hashes = [_hashes(manifest) for manifest in (one, other)]
    shared = [key for key in hashes[0] if key in hashes[1]]
    moved = {f"{key}.path" for key in shared if hashes[0][key] == hashes[1][key]}  # the same file in another place
    rows = [row for row in differences(*configs) if row[0] not in moved]
    contents = differences(*({key: found[key] for key in shared} for found in hashes))
    rows += [(tr("contents of {name}", name=key), ours, theirs) for key, ours, theirs in contents]
    versions = differences(one["versions"], other["versions"])
    rows += [(tr("version of {name}", name=key), ours, theirs) for key, ours, theirs in versions]
    return pd.DataFrame([(key, *map(_shown, values)) for key, *values in rows], columns=["setting", "run", "other"])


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
