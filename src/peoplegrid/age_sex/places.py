"""The places between which shares vary, and the survey reduced to a few statistics for each of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from peoplegrid.age_sex.patterns import TURNED
from peoplegrid.model.disclosure import MOST_FOR_MODEL, rounded_ratio
from peoplegrid.model.weights import cluster_codes, visits
from peoplegrid.prepare.prepared import Labels, Prepared

FRAME_CELLS = 300_000  # cells sampled to size the places
BLOCK_SCALES = 3
BLOCK_RATIO = 8  # each scale of blocks holds at most this part of the people of the scale above


def unit_codes(labels: Labels, depth: int) -> np.ndarray:
    """The unit of every (type, smallest region). Units run through the types within each region."""
    return (labels.codes(depth) * len(labels.types) + np.arange(len(labels.types))[:, None]).astype(np.int32)


def occupied_units(prepared: Prepared, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The `unit_codes` that hold a cell or a cluster, rising; and each (type, region)'s place among them, or -1."""
    units, clusters = unit_codes(prepared.labels, depth), prepared.survey.clusters
    is_occupied = np.zeros(units.max() + 1, bool)
    is_occupied[units[clusters["type"], clusters["region"]]] = True
    for cells in prepared.places:
        is_occupied[units[prepared.resident_types(cells.type), cells.region]] = True
    number = np.where(is_occupied, np.cumsum(is_occupied) - 1, -1).astype(np.int32)
    return np.flatnonzero(is_occupied), number[units]


def parents(labels: Labels, depth: int) -> list[np.ndarray]:
    """The parent of each region, for each level from `depth` up to the one below the nation."""
    firsts = [np.unique(labels.codes(level), return_index=True)[1] for level in range(depth + 1)]
    return [labels.codes(level - 1)[firsts[level]] for level in range(depth, 0, -1)]


def totals(group: np.ndarray, values: np.ndarray, size: int = 0) -> np.ndarray:
    """Sums of the rows of `values` by group."""
    sums = np.zeros((max(size, group.max(initial=-1) + 1), *values.shape[1:]))
    np.add.at(sums, group, values)
    return sums


def represented(clusters: pd.DataFrame) -> np.ndarray:
    """The people that each cluster stands for."""
    return (clusters["count"] * clusters.get("weight", 1) / visits(clusters)).to_numpy(float)


def fullest_visits(clusters: pd.DataFrame, counted: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """A mask of each cluster's usable visit that `counted` most.

    Visits meet mostly the same people. Taken for separate clusters, they would show that places hardly differ.
    """
    fullest = pd.Series(np.where(is_usable, counted, -1)).groupby(cluster_codes(clusters)).idxmax()
    return np.isin(np.arange(len(clusters)), fullest) & is_usable


def densities(prepared: Prepared) -> np.ndarray:
    """Rough people per unit of exposure in each settlement type. The store holds them, so they are rounded."""
    clusters, n_types = prepared.survey.clusters, len(prepared.labels.types)
    if not clusters["exposure"].any() or not clusters["count"].any():
        return np.ones(n_types)
    # They are rounded as people in an average cell, so that the unit of exposure makes no difference.
    unit = 1.0 if prepared.cells is None else prepared.cells.exposure.mean(dtype=float)
    people = represented(clusters)
    exposure = (clusters["exposure"] * clusters.get("weight", 1) / visits(clusters)).to_numpy(float) / unit
    density = np.full(n_types, rounded_ratio(people, exposure, MOST_FOR_MODEL))
    for kind in range(n_types):
        own = clusters["type"].to_numpy() == kind
        if people[own].any() and exposure[own].any():
            density[kind] = rounded_ratio(people[own], exposure[own], MOST_FOR_MODEL)
    return density / unit


def unit_people(prepared: Prepared, depth: int) -> np.ndarray:
    """Rough people in each of `unit_codes`, from the map or else from the survey."""
    cells, clusters, units = prepared.cells, prepared.survey.clusters, unit_codes(prepared.labels, depth)
    if cells is None:
        return np.bincount(units[clusters["type"], clusters["region"]], represented(clusters), units.max() + 1)
    exposure = np.bincount(units[cells.type, cells.region], cells.exposure, units.max() + 1)
    return (exposure.reshape(-1, len(units)) * densities(prepared)).ravel()


def comparison_weight(people: np.ndarray) -> np.ndarray:
    """A cluster's weight in measuring variation: past a few hundred people, more of them say little more."""
    return people / (1 + people / 200)


def _pairs(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Codes from 0 for the pairs that occur."""
    inner = pd.factorize(inner)[0]
    return pd.factorize(outer.astype(np.int64) * (inner.max() + 1) + inner)[0]


@dataclass(frozen=True)
class NestedPlaces:
    """Nested places within units, from small to large: clusters, square blocks, the smaller levels of regions."""

    names: list[str]
    unit: np.ndarray  # (clusters,)
    codes: list[np.ndarray]  # for each scale, the place of each cluster
    parts: list[np.ndarray]  # for each scale, the part of its unit's mapped people that each place holds
    spread: np.ndarray  # (units, scales): the sum of squares of those parts
    size: np.ndarray  # (units, scales): people in the place, of all types, where a person of the unit lives

    @classmethod
    def find(cls, prepared: Prepared, clusters: pd.DataFrame, depth: int) -> Self:
        labels, n = prepared.labels, len(clusters)
        points, stride = _points(prepared, clusters)
        region, people = points["region"].to_numpy(), points["people"].to_numpy()
        units = unit_codes(labels, depth)
        unit, n_units = units[points["type"], region], units.max() + 1
        weight = comparison_weight(clusters["aged"].to_numpy(float))
        cluster_size = max(1.0, rounded_ratio(weight * clusters["count"].to_numpy(), weight, MOST_FOR_MODEL))

        def neighbours(place: np.ndarray) -> np.ndarray:
            return np.bincount(place, people)[place] - people * (1 - 1 / stride)

        def typical(place: np.ndarray) -> float:
            return people @ neighbours(place) / people.sum()

        scales = {labels.levels[i]: labels.codes(i + 1)[region] for i in range(depth, len(labels.levels))}
        if people.any() and points["row"].notna().all():
            above, limit = typical(region), len(scales) + BLOCK_SCALES
            row, col = (np.floor(points[axis] - points[axis].min()).to_numpy(np.int64) for axis in ("row", "col"))
            for bits in range(int(max(row.max(), col.max())).bit_length(), -1, -1):
                place = _pairs(region, (row >> bits << 32) + (col >> bits))
                if (held := typical(place)) < 4 * cluster_size or len(scales) == limit:
                    break
                if held <= above / BLOCK_RATIO:
                    scales[f"blocks of {2**bits} cells"], above = place, held

        mapped = np.bincount(unit, people, n_units)
        part = people / np.maximum(mapped, 1e-300)[unit]
        codes: list[np.ndarray] = [np.arange(n)]
        parts: list[np.ndarray] = [np.zeros(n)]
        spread, size = [np.zeros(n_units)], [np.full(n_units, cluster_size)]
        for place in reversed(scales.values()):
            code = _pairs(unit, place)
            codes.append(code[:n])
            parts.append(np.bincount(code, part))
            spread.append(np.bincount(unit, part * parts[-1][code], n_units))
            size.append(np.maximum(size[-1], np.bincount(unit, part * neighbours(place), n_units)))
        return cls(["cluster", *reversed(scales)], unit[:n], codes, parts, np.array(spread).T, np.array(size).T)

    def means(self, scores: np.ndarray, aged: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each unit's weighted mean score, and the variance of its error per unit of each source of variation.

        The sources are the scales, then counting noise. A place adds error as far as its part of the survey differs
        from its part of the people, so twenty clusters in one district do not pass for twenty all over the region.
        """
        n_units = len(self.size)
        part = weight / np.bincount(self.unit, weight)[self.unit]
        noise = [
            np.bincount(self.unit, part * (np.bincount(code, part)[code] - 2 * mapped[code]), n_units) + spread
            for code, mapped, spread in zip(self.codes, self.parts, self.spread.T, strict=True)
        ]
        noise.append(np.bincount(self.unit, part**2 / aged, n_units))
        return totals(self.unit, part[:, None] * scores, n_units), np.maximum(np.array(noise).T, 0)

    def covariance(self, scores: np.ndarray, aged: np.ndarray) -> tuple[np.ndarray, float]:
        """The covariance of scores between places, averaged over the scales, and its error from counting noise."""
        weight, seen, error = comparison_weight(aged), [], []
        weighted = weight[:, None] * (scores - np.average(scores, axis=0, weights=weight))
        for code in [*self.codes, self.unit]:
            code = pd.factorize(code)[0]
            held, sums = np.bincount(code, weight), totals(code, weighted)
            seen.append((sums.T / held) @ sums)
            error.append((weight**2 / aged / held[code]).sum() / np.sqrt(len(held)))
        return np.mean(seen, axis=0) / weight.sum(), float(np.mean(error) / weight.sum())

    def crowding(self, clusters: pd.DataFrame, scores: np.ndarray, aged: np.ndarray) -> np.ndarray:
        """The correlation of each score with log people per unit of exposure, between the clusters of a unit.

        Where the map understates a place's people, its households are often large, and so its children many.
        """
        exposure = clusters["exposure"].to_numpy()
        weight = comparison_weight(aged) * (exposure > 0) + 1e-9
        values = np.column_stack([np.log(clusters["count"] / np.maximum(exposure, 1e-9)), scores])
        ranks = pd.DataFrame(values).rank().to_numpy()  # so that no one cluster decides it
        held = np.maximum(np.bincount(self.unit, weight), 1e-300)
        ranks = ranks - (totals(self.unit, weight[:, None] * ranks) / held[:, None])[self.unit]
        products = (weight * ranks.T) @ ranks
        found = products[0, 1:] / np.sqrt(np.maximum(products[0, 0] * products.diagonal()[1:], 1e-300))
        # It is shrunk by its own sampling variance.
        return np.asarray(np.round(found**3 / (found**2 + 1 / max(1, int((exposure > 0).sum()))), 2))

    def clumping(self, scores: np.ndarray, aged: np.ndarray) -> float:
        """Counting noise over that of independent persons, seen in rough patterns, along which places hardly differ."""
        squares, expected, freedom = self.scatter(scores[:, TURNED:], aged)
        if not squares.size:
            return 1.0
        evidence = freedom[0] * squares.shape[1]
        return 1 + max(0.0, float(squares[0].mean() / expected[0, -1] - 1) * evidence / (evidence + 50))

    def scatter(self, scores: np.ndarray, aged: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A nested analysis of variance, with a row for each scale at which some place has a surveyed sibling.

        Returns sums of squares by pattern, their expectation per unit of each source, and degrees of freedom.
        """
        weight = comparison_weight(aged)
        squares, expected, places, evenness = [], [], [], []
        for code in [*self.codes, self.unit]:
            code = pd.factorize(code)[0]
            held = np.bincount(code, weight)
            squares.append((totals(code, weight[:, None] * scores) ** 2 / held[:, None]).sum(axis=0))
            shared = [np.bincount(pair, weight)[pair] for pair in (_pairs(code, source) for source in self.codes)]
            expected.append(np.array([*shared, weight / aged]) @ (weight / held[code]))
            places.append(len(held))
            evenness.append(held.mean() ** 2 / (held**2).mean())
        freedom = -np.diff(places) * np.array(evenness[:-1])
        seen = freedom > 0
        sums, noise = (np.maximum(-np.diff(values, axis=0)[seen], 1e-12) for values in (squares, expected))
        return sums, noise, freedom[seen]


def _points(prepared: Prepared, clusters: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The clusters, which here hold nobody, then every so many cells with the rough people that they stand for."""
    points = clusters[["type", "region"]].assign(people=0.0, row=np.nan, col=np.nan)
    if prepared.cells is None or prepared.grid is None:
        return points, 1
    points["row"], points["col"] = prepared.grid.position(clusters["x"], clusters["y"])
    stride = len(prepared.cells.row) // FRAME_CELLS + 1
    cells = prepared.cells.take(slice(None, None, stride))
    people = stride * cells.exposure * densities(prepared)[cells.type]
    frame = pd.DataFrame(dict(type=cells.type, region=cells.region, people=people, row=cells.row, col=cells.col))
    return pd.concat([points, frame], ignore_index=True), stride
