"""Downloading into the cache."""

from pathlib import Path


def expand(url: str, refresh: bool = False) -> list[str]:
    return [url]


def cached(url: str) -> list[Path]:
    return []
