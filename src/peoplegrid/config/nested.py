"""Merging and comparing sections of the config as nested mappings."""

from collections.abc import Iterator
from typing import Any


def merged(content: Any, overrides: Any) -> Any:
    """Mappings are merged key by key. Any other value, such as a list, is replaced whole."""
    if isinstance(content, dict) and isinstance(overrides, dict):
        return content | {key: merged(content.get(key), value) for key, value in overrides.items()}
    return overrides


def differences(one: dict[str, Any], other: dict[str, Any], *, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key whose values differ, and the two values. A missing one is None."""
    for key in one | other:
        ours, theirs = one.get(key), other.get(key)
        if isinstance(ours, dict) and isinstance(theirs, dict):
            yield from differences(ours, theirs, prefix=f"{prefix}{key}.")
        elif ours != theirs:
            yield f"{prefix}{key}", ours, theirs
