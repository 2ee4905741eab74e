"""Bottom-up population maps with intervals."""

from typing import TYPE_CHECKING, Any

from peoplegrid.core.cache import place_library_caches

if TYPE_CHECKING:
    from os import PathLike

    from geopandas import GeoDataFrame

    from peoplegrid.comparison.result import Comparison
    from peoplegrid.interface import OpenResults
    from peoplegrid.query.results import Results
    from peoplegrid.survey_design.sample import Sample

place_library_caches()


def open(path: "str | PathLike[str]") -> "OpenResults":
    """Open the results folder of a finished run, to ask how many people live in any zone."""
    from peoplegrid.interface import OpenResults

    return OpenResults.open(path)


def compare(
    results: "Results | str | PathLike[str]",
    other: "Results | str | PathLike[str]",
    zones: Any,
    id: str | list[str] | None = None,
    **options: Any,
) -> "Comparison":
    """Set a run beside another run, a raster of people or a census table, zone by zone."""
    from peoplegrid.comparison.compare import compare

    return compare(results, other, zones, id, **options)


def areas(results: "Results | str | PathLike[str]", **options: Any) -> "GeoDataFrame":
    """Cut a map into settlements or, with `people`, into areas of about that many. Each has its estimate."""
    from peoplegrid.partition.areas import areas

    return areas(results, **options)


def design(config: "str | PathLike[str]", clusters: int | None = None, **options: Any) -> "Sample":
    """Draw the clusters of a survey with their weights, and forecast the intervals that they will give."""
    from peoplegrid.survey_design.design import design

    return design(config, clusters=clusters, **options)
