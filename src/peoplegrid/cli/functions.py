"""The commands `run`, `check` and `export` as Python functions."""

from pathlib import Path

from peoplegrid.cli.check import usable_inputs
from peoplegrid.cli.child import in_child
from peoplegrid.cli.export import write_copy
from peoplegrid.cli.run import results_of
from peoplegrid.config.load import GivenConfig, as_plain
from peoplegrid.core.findings import Findings
from peoplegrid.core.layout import Layout
from peoplegrid.interface import OpenResults, UnmappedResults
from peoplegrid.query.results import Place, Results


def run(config: GivenConfig, *, cores: int | None = None) -> OpenResults:
    """Fit, validate, map and report, as `peoplegrid run` does. Only what is out of date is made again.

    If a layer is only a survey column, no map is made. The results then have just `posterior` and `verdict`, and to get
    them again you call `run`, not `open`.

    Args:
        config: The path of a YAML file, or a mapping with the same keys. A mapping's paths are relative to the working
            directory. Data must be in files, so save a GeoDataFrame first.
        cores: By default, all.
    """
    options = [] if cores is None else ["--cores", str(cores)]
    layout = Layout(in_child(results_of, as_plain(config), options))
    return OpenResults(layout) if layout.store.is_dir() else UnmappedResults(layout)


def check(config: GivenConfig) -> Findings:
    """Check every input without fitting. One PeoplegridError names all the errors.

    The value returned has a list of `warnings`, and a dictionary `read` that sums up each input.

    Args:
        config: As for `run`.
    """
    return in_child(usable_inputs, as_plain(config))


def export(results: Results | Place, path: Place) -> None:
    """Copy the results for publication, without the survey.

    Args:
        results: Open results, or their folder.
        path: A new folder, or a new file that ends in .zip.
    """
    if isinstance(results, Results):
        results.check_current()
        results = results.layout.root
    in_child(write_copy, Path(results), Path(path))
