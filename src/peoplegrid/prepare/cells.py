"""Finding the settled cells, and the value of every layer in them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from tqdm import tqdm

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.core.threads import in_threads
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.windows import ALL, Field, Window, runs_of
from peoplegrid.prepare.layers.categories import Categories, Coded, refuse_too_many
from peoplegrid.prepare.layers.components import Bands, values_at
from peoplegrid.prepare.layers.gaps import NEAR, fill_codes, fill_numbers
from peoplegrid.prepare.study_area import StudyArea


@dataclass(frozen=True)
class Settled:
    keys: np.ndarray  # int64, sorted
    exposure: np.ndarray  # float32
    mapped: Runs
    n_unknown: int  # cells of the study area without a known exposure

    @property
    def n_mapped(self) -> int:
        return int((self.mapped.stop - self.mapped.start).sum(dtype=np.int64))


def scan(exposure: Field, study: StudyArea, bands: list[list[Window]], threads: int) -> Settled:
    """Read the exposure in these rows of windows."""
    width = study.grid.width

    def band(windows: list[Window]) -> Settled:
        known = np.zeros((windows[0].height, width), bool)
        keys, values, n_inside = [np.empty(0, np.int64)], [np.empty(0, np.float32)], 0
        for window in windows:
            inside = study.holds(window)
            if not (n := int(np.count_nonzero(inside))):
                continue
            found = exposure(window, ALL)
            known[:, window.col : window.col + window.width] = (inside & ~np.isnan(found)).reshape(window[2:])
            index = np.flatnonzero(inside & (found > 0))
            rows, cols = window.cells(index)
            keys.append(rows * width + cols)
            values.append(found[index])
            n_inside += n
        order = np.argsort(joined := np.concatenate(keys), kind="stable")
        n_unknown = n_inside - np.count_nonzero(known)
        return Settled(joined[order], np.concatenate(values)[order], runs_of(known, windows[0].row), int(n_unknown))

    parts = list(tqdm(in_threads(band, bands, threads), "exposure", len(bands), delay=2, disable=None))
    return Settled(
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.exposure for part in parts]),
        Runs.concatenate([part.mapped for part in parts]),
        sum(part.n_unknown for part in parts),
    )


def inserted(keys: np.ndarray, more: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The union of two sets of sorted keys, and which of its keys are in the first."""
    first, last = (np.searchsorted(keys, more, side) for side in ("left", "right"))
    at = first[first == last]
    return np.insert(keys, at, more[first == last]), np.insert(np.ones(len(keys), bool), at, False)


@dataclass(frozen=True)
class LayerSampler:
    """Takes layers at a set of cells, fills their gaps and says so."""

    study: StudyArea
    keys: np.ndarray  # sorted
    exposure: np.ndarray  # 0 in cells that are taken only because a cluster lies there
    findings: Findings
    threads: int
    has_exposure: bool  # False where the cells only stand in for clusters
    # The sorted keys of other cells, and each covariate's values there with its gaps. One reading serves both sets.
    others: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    in_others: dict[str, np.ndarray] = field(default_factory=dict)

    @cached_property
    def _both(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The keys of both sets, which of them are `keys`, and the positions of the `others`."""
        both, is_own = inserted(self.keys, self.others)
        return both, is_own, np.searchsorted(both, self.others)

    def _report(self, name: str, gaps: np.ndarray, rule: str) -> None:
        if gaps.all():
            raise InputError(f"`{name}` has no value in any settled cell. Use a layer that overlaps the exposure.")
        if not self.has_exposure:
            self.findings.warn(f"`{name}` is missing in {gaps.sum():,} cells under clusters: {rule}.")
        elif n := np.count_nonzero(self.exposure[gaps]):
            share = self.exposure[gaps].sum(dtype=float) / self.exposure.sum(dtype=float)
            part = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
            self.findings.warn(f"`{name}` is missing in {n:,} settled cells ({part} of the exposure): {rule}.")

    def covariates(self, name: str, layer: Field | Bands) -> np.ndarray:
        """Float32 (cells, covariates) of one entry of the config."""
        both, is_own, other = self._both
        found = values_at(layer, self.study.grid, both, self.threads)
        self.in_others[name] = found[other]
        found = np.stack([values[is_own] for values in found.T], dtype=np.float32).T
        for values in found.T:
            self._fill(name, values)
        return found

    def _fill(self, name: str, values: np.ndarray) -> None:
        if (zero := np.isneginf(values)).any():
            finite = values[np.isfinite(values)]
            values[zero] = finite.min() if len(finite) else 0
            if n := np.count_nonzero(self.exposure[zero]):
                self.findings.warn(f"`{name}` is the log of zero in {n:,} settled cells: they take its lowest value.")
        values[np.isinf(values)] = np.nan
        if (gaps := np.isnan(values)).any():
            self._report(name, gaps, f"each takes the nearest settled cell's value within {NEAR} cells, or the median")
            fill_numbers(values, self.keys, self.study.grid.width)

    def categories(self, name: str, categories: Categories) -> Coded:
        coded = categories(self.keys, self.threads)
        if name != "regions" and self.has_exposure:
            coded.codes[self.exposure == 0] = -1  # such a cell's class is often "not settled", which is no type
        refuse_too_many(name, int(np.count_nonzero(np.bincount(coded.codes + 1)[1:])))
        if (gaps := coded.codes < 0).any():
            self._report(name, gaps, "each takes that of the nearest settled cell that has one")
            fill_codes(coded.codes, self.keys, self.study.grid.width)
        return coded
