"""Bottom-up population maps with intervals."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from peoplegrid.query.results import Results


def open(path: "str | PathLike[str]") -> "Results":
    """Open the results folder of a finished run, to ask how many people live in any zone."""
    from peoplegrid.query.results import open_results

    return open_results(path)
