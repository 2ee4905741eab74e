"""Relating clusters to the cells under them."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays
from peoplegrid.core.findings import Findings, some
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import cover
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import under
from peoplegrid.prepare.layers.categories import Coded, merge

UNKNOWN = "unknown"
DISPLACED = "If the points were displaced, set `survey.displacement`."


@dataclass(frozen=True)
class Links(Arrays):
    """The cells of each cluster, sorted by cluster. One without a settled cell has one link, with no exposure."""

    cluster: np.ndarray  # int32
    key: np.ndarray  # int64; -1 for a cluster without a place
    share: np.ndarray  # float64
    exposure: np.ndarray  # float64, of the whole cell

    def sums(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """The exposure-weighted sum of values for each cluster."""
        return np.bincount(self.cluster, self.exposure * self.share * values)


def link(
    n_clusters: int,
    grid: Grid | None,
    shapes: np.ndarray | None,
    keys: np.ndarray,
    exposure: np.ndarray,
    coast: Coast | None = None,
) -> Links:
    """Link clusters to the settled cells with these sorted keys, by exact coverage."""
    cluster, nothing = np.arange(n_clusters, dtype=np.int32), np.zeros(n_clusters)
    if grid is None or shapes is None:
        return Links(cluster, np.full(n_clusters, -1), nothing + 1, nothing)
    runs = cover(grid, shapes)
    run, cell = under(runs, keys, grid.width)
    share = coast.shares(grid, shapes, runs.owner[run], keys[cell], runs.share[run]) if coast else runs.share[run]
    settled = Links(runs.owner[run], keys[cell], share, exposure[cell].astype(float)).take(share > 0)
    row, col = np.floor(grid.position(*shapely.bounds(shapely.point_on_surface(shapes))[:, :2].T))
    centre = np.clip(row, 0, grid.height - 1) * grid.width + np.clip(col, 0, grid.width - 1)
    centres = Links(cluster, np.nan_to_num(centre, nan=-1).astype(np.int64), nothing + 1, nothing)
    links = Links.concatenate([settled, centres.take(np.bincount(settled.cluster, minlength=n_clusters) == 0)])
    return links.take(np.argsort(links.cluster, kind="stable"))


def with_exposure(links: Links, column: np.ndarray) -> Links:
    """Scale each cluster's cells to the exposure in a survey column."""
    weights = replace(links, exposure=np.where(links.exposure > 0, links.exposure, 1.0))
    return replace(links, exposure=weights.exposure * (column / weights.sums())[links.cluster])


def compare_exposure(links: Links, column: np.ndarray, findings: Findings) -> None:
    """Densities are fitted per unit of the column and applied per unit of the map, so the two must be one unit."""
    mapped = links.sums()
    if (both := (mapped > 0) & (column > 0)).any():
        ratio = column[both].sum() / mapped[both].sum()
        message = f"The survey's exposure column sums to {ratio:.3g} times the exposure mapped under the same clusters"
        if not 1 / 3 < ratio < 3:
            raise InputError(
                f"{message}, so the map would be wrong by that factor. Use one unit, or remove `column`. {DISPLACED}"
            )
        if not 0.9 < ratio < 1.1:
            findings.doubt(
                "inputs", f"{message}. If the two measure different things, totals are off by that factor. {DISPLACED}"
            )


def piece_numbers(name: str, links: Links, mapped: np.ndarray, column: np.ndarray, findings: Findings) -> np.ndarray:
    """A covariate for each link: the survey's column, else the map's value (NaN if there is none), else the median."""
    given = column[links.cluster]
    if (both := ~np.isnan(given + mapped)).sum() >= 10:
        weights = (1 / np.bincount(links.cluster))[links.cluster][both]
        here, there = (np.average(values[both], weights=weights) for values in (given, mapped))
        if abs(here - there) > min(given[both].std(), mapped[both].std()):
            findings.doubt(
                "inputs",
                f"`{name}` averages {here:.3g} in its survey column but {there:.3g} on the map at the same clusters. "
                "The map is wrong unless both have the same units and transformation.",
            )
    if n := np.isnan(column).sum():
        findings.warn(f"`{name}` is missing for {n:,} clusters: each takes the map's value, or else the median.")
    return np.nan_to_num(np.where(np.isnan(given), mapped, given), nan=np.nanmedian(column))


def piece_codes(
    name: str, links: Links, cell: np.ndarray, mapped: Coded | None, column: Coded | None, findings: Findings
) -> tuple[np.ndarray | None, np.ndarray, list[tuple[str, ...]]]:
    """Codes for the cells and for the links, into one list of paths. `cell` is each link's cell, or -1.

    A survey column goes before the map for settlement types and effects, and stands in for it for regions.
    """
    n_levels = len(next(iter((mapped or column).paths), [UNKNOWN]))  # type: ignore[union-attr]
    on_map = np.append(mapped.codes, -1)[cell] if mapped else np.full(len(cell), -1)
    given = column.codes[links.cluster] if column else np.full(len(cell), -1)
    if name == "regions":
        given = np.where(on_map >= 0, -1, given)
    neither = (given < 0) & (on_map < 0)
    if neither.any():
        findings.warn(f"`{name}` is missing for {neither.sum():,} clusters: they form the group `{UNKNOWN}`.")
    parts = [
        mapped or Coded(np.empty(0, np.int32), []),
        Coded(given, column.paths if column else []),
        Coded(np.where(neither, 0, -1), [(UNKNOWN,) * n_levels]),
    ]
    (cells, given, unknown), paths = merge(parts)
    surveyed = np.unique(given[given >= 0])
    if mapped and len(strange := surveyed[np.bincount(cells, minlength=len(paths))[surveyed] == 0]):
        message = f"The survey has `{name}` labels that the map lacks: {some('/'.join(paths[i]) for i in strange)}"
        if len(strange) == len(surveyed):
            raise InputError(
                f"{message}. The map has {some('/'.join(paths[i]) for i in np.unique(cells))}. Use the same."
            )
        findings.warn(f"{message}.")
    pieces = np.where(given >= 0, given, np.where(neither, unknown, np.append(cells, -1)[cell] if mapped else -1))
    return cells if mapped else None, pieces.astype(np.int32), paths
