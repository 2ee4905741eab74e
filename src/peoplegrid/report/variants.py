"""How a variant of the model differs from the main model, for the report and for a comparison of runs."""

import json
from typing import Any

from peoplegrid.config import Config
from peoplegrid.config.nested import differences
from peoplegrid.language import tr


def variant_changes(config: Config) -> dict[str, list[str]]:
    main = config.model.model_dump()
    return {name: changes(main, variant.model_dump()) for name, variant in config.validation.variants.items()}


def changes(main: dict[str, Any], variant: dict[str, Any]) -> list[str]:
    """Each key that differs, with both values."""
    return [f"{key}: {_spelled(key, old)} → {_spelled(key, new)}" for key, old, new in differences(main, variant)]


def _spelled(key: str, value: Any) -> str:
    if key in ("covariates", "effects") and not value:
        return tr("all") if value is None else tr("none")
    return json.dumps(value, ensure_ascii=False)
