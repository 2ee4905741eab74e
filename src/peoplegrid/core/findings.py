"""Saying where a fault is, and collecting faults so that the user hears of all at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from peoplegrid.core.errors import InputError, PeoplegridError

SHOWN = 5  # examples in one message
Doubt = Literal["sample", "outlines", "layers", "inputs"]


def some(items: Iterable[object], shown: int = SHOWN) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - shown:,} more" if len(listed) > shown else ""
    return ", ".join(map(str, listed[:shown])) + more


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)  # what the inputs hold, by topic
    doubts: list[tuple[str, str]] = field(default_factory=list)  # the kind and words of warnings for the verdict

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record a user's mistake that the block raises, and go on after the block."""
        try:
            yield
        except PeoplegridError as error:
            self.errors += [line for line in str(error).splitlines() if line not in self.errors]

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def doubt(self, kind: Doubt, message: str) -> None:
        """Warn of something that puts the total in doubt."""
        if message not in self.warnings:
            self.doubts.append((kind, message))
        self.warn(message)

    def raise_errors(self) -> None:
        if self.errors:
            raise InputError("\n".join(self.errors))
