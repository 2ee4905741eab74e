"""The typed config: the one source of its keys, defaults and reference page."""

from peoplegrid.config.root import Config

__all__ = ["Config"]
