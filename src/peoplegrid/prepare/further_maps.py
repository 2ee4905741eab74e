"""Joining several maps of the same settlements into one exposure.

Each map is brought to the unit of the main one, and a cell's exposure is the mean of the maps that are known there.
Each further map's share of that exposure becomes a regressor, through which the survey decides how far to trust it.
"""

from dataclasses import dataclass

import numpy as np

from peoplegrid.config.layers import Exposure
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.windows import ALL, Field, Window, bands, sample
from peoplegrid.io.fetch.clips import locate_over
from peoplegrid.prepare.layers.derive import Deriver, open_rasters
from peoplegrid.prepare.study_area import StudyArea

SHARE_LAYER = "share_of_exposure_from_"  # and then the name of a further map
QUICK_BANDS = 8  # rows of windows from which a quick check takes the maps' units
NOTABLE = 0.01  # of a map's sum, from which it is reported that another map is unknown there


@dataclass(frozen=True)
class Maps:
    """The main map and then the further ones."""

    names: list[str]  # of the further maps
    fields: list[Field]
    factors: np.ndarray  # (maps,): to the main map's unit
    boxes: dict[int, np.ndarray]  # for each map of features, the first and last row and column that hold any

    def _values(self, window: Window, index: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        """(maps, cells) in the main map's unit, NaN where a map is unknown, and the mean of the known maps."""
        values = np.array([field(window, index) for field in self.fields]) * self.factors[:, None]
        is_mapped = ~np.isnan(values).all(axis=0)
        # A file of features does not state its extent, so it is not taken to deny what lies beyond all of them.
        for number, (top, left, bottom, right) in self.boxes.items():
            row, col = window.cells(index)
            values[number, (row < top) | (row > bottom) | (col < left) | (col > right)] = np.nan
        mean = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
        return values, np.where(is_mapped, mean, np.nan)

    def exposure(self, window: Window, index: np.ndarray | slice) -> np.ndarray:
        return self._values(window, index)[1].astype(np.float32)

    def shares(self, grid: Grid, keys: np.ndarray, threads: int) -> tuple[list[str], np.ndarray]:
        """The names of the layers of the further maps' shares, and their values in the cells with these sorted keys."""
        values = [sample(self._share(number), grid, keys, threads) for number in range(1, len(self.fields))]
        return [SHARE_LAYER + name for name in self.names], np.column_stack(values)

    def _share(self, number: int) -> Field:
        """One map's share of the exposure of settled cells. An unknown map counts as agreeing with the known ones."""

        def field(window: Window, index: np.ndarray | slice) -> np.ndarray:
            values, mean = self._values(window, index)
            return np.asarray(np.nan_to_num(values[number] / mean, nan=1) / len(values))

        return field


@dataclass(frozen=True)
class Overlap:
    """Sums over the study area for each pair of maps: `[i, j]` is of map i, over some of the cells of map j."""

    settled: np.ndarray  # where j shows settlement
    known: np.ndarray  # where j is known
    n_settled: np.ndarray  # (maps,): cells
    boxes: np.ndarray  # (maps, 4): the first and last row and column of those cells


def join_maps(exposure: Exposure, main: Field, deriver: Deriver, study: StudyArea) -> Maps:
    layers = [exposure, *exposure.also.values()]
    fields = [main, *(deriver.derive(layer, is_exposure=True) for layer in layers[1:])]
    rows = bands(study.grid)
    step = -(-len(rows) // QUICK_BANDS) if deriver.quick else 1
    overlap = _overlap(fields, study, rows[::step], deriver.threads)
    factors = np.ones(len(fields))
    for number, name in enumerate(exposure.also, 1):
        if overlap.settled[number, 0] or (step == 1 and not deriver.is_partial):  # else too little was read to tell
            factors[number] = _factor(overlap, number, f"`exposure.also.{name}`", deriver.findings)
    boxes = {
        number: overlap.boxes[number]
        for number, layer in enumerate(layers)
        if not open_rasters(locate_over(layer, deriver.area), layer)
    }
    return Maps(list(exposure.also), fields, factors, boxes)


def _overlap(fields: list[Field], study: StudyArea, rows: list[list[Window]], threads: int) -> Overlap:
    def of_window(window: Window) -> Overlap:
        values = np.array([field(window, ALL) for field in fields])
        index = np.flatnonzero(study.holds(window) & (values > 0).any(axis=0))
        values, places = values[:, index].astype(float), np.array(window.cells(index), float)
        is_settled, amount = values > 0, np.nan_to_num(values)
        boxes = [
            [*places[:, own].min(axis=1, initial=np.inf), *places[:, own].max(axis=1, initial=-np.inf)]
            for own in is_settled
        ]
        return Overlap(amount @ is_settled.T, amount @ ~np.isnan(values).T, is_settled.sum(axis=1), np.array(boxes))

    parts = [part for row in in_threads(lambda row: [*map(of_window, row)], rows, threads) for part in row]
    boxes = np.array([part.boxes for part in parts])
    return Overlap(
        np.sum([part.settled for part in parts], axis=0),
        np.sum([part.known for part in parts], axis=0),
        np.sum([part.n_settled for part in parts], axis=0),
        np.hstack([boxes[..., :2].min(axis=0), boxes[..., 2:].max(axis=0)]),
    )


def _factor(overlap: Overlap, number: int, key: str, findings: Findings) -> float:
    """What brings a further map to the main one's unit: the ratio of their sums where both show settlement."""
    total, main_total = overlap.settled[number, number], overlap.settled[0, 0]
    for name, amount in (("`exposure`", main_total), (key, total)):
        if not amount:
            raise InputError(f"{name} is zero or unknown in every cell of the study area. Check its `band` and extent.")
    if not overlap.known[number, 0]:
        raise InputError(
            f"{key} shows settlement only where `exposure` is unknown, so their units cannot be compared. If they are "
            "parts of one map, list both files in `exposure.path`. If nodata means that there are no buildings, set "
            "`exposure.missing: zero`."
        )
    if (share := 1 - overlap.known[0, number] / main_total) > NOTABLE:
        findings.warn(
            f"{key} is unknown under {share:.0%} of `exposure`, where it has no say. If its nodata means that there "
            "are no buildings, give it `missing: zero`."
        )
    if (share := 1 - overlap.known[number, 0] / total) > NOTABLE:
        findings.warn(
            f"{share:.0%} of {key} lies where `exposure` is unknown, and people are mapped there. If that land is "
            "outside the study area, set `grid.boundary` or `grid.mastergrid`."
        )
    if overlap.settled[number, 0]:
        return float(overlap.settled[0, number] / overlap.settled[number, 0])
    findings.warn(
        f"{key} and `exposure` show settlement in no common cell. Their mean settled cells are taken to be equal, and "
        "only clusters on both maps can correct that. Check that the two are of one place."
    )
    return float(main_total / overlap.n_settled[0] / (total / overlap.n_settled[number]))
