"""What the inputs become: settled cells and survey clusters on one grid. Later stages read nothing else."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import Arrays, atomic, load_array, read_json, save_array, write_json
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.geo.packed import Packed
from peoplegrid.geo.windows import in_runs
from peoplegrid.language.message import as_json, from_json

FEWEST_CLUSTERS = 5  # with people and exposure, behind a map
FEWEST_AREAS = 3  # the same without a survey; a small country may publish the totals of only a few provinces
EMPTY_SHARE = 0.01  # of clusters with exposure but no people, from which empty land is modelled
FRAME_LAYER = "log_exposure_of_frame_area"
EFFECT_COLUMN = "effect:{name}"  # of `Survey.clusters`: as text, the class of an effect that is not mapped
PLACES = 50  # cells that stand for all those where a displaced cluster may lie


def component_names(entry: str, components: dict[str, list[float]]) -> list[str]:
    return [f"{entry}:{n + 1}" for n in range(len(components.get(entry, [])))] or [entry]


@dataclass(frozen=True)
class Labels:
    """The names behind the codes, over the map and the survey together."""

    types: list[str]  # ["all"] without a settlement layer
    levels: list[str]  # largest first; empty without regions
    regions: list[list[str]]  # one path of names per smallest region; [[]] without regions
    covariates: list[str]
    # Derived layers, whose values follow those of the covariates in this order. Only the default preset uses them.
    context: list[str] = field(default_factory=list)
    vacancy_context: list[str] = field(default_factory=list)  # these explain empty land, and not density
    counted: str = PEOPLE  # what the counts, and so all estimates, are numbers of
    effects: dict[str, list[str]] = field(default_factory=dict)  # the classes of each mapped effect, at most 256
    # For each entry of the config with `components`: the sd of each, as a share of the first's. They are among the
    # covariates, under the names that `component_names` gives.
    components: dict[str, list[float]] = field(default_factory=dict)

    def component_names(self, entry: str) -> list[str]:
        """The covariates that an entry of the config became: its components, or itself."""
        return component_names(entry, self.components)

    @property
    def columns(self) -> list[str]:
        """The names of the columns of `Cells.covariates`."""
        return [*self.covariates, *self.context, *self.vacancy_context]

    def paths(self, depth: int) -> list[tuple[str, ...]]:
        """The regions that are `depth` levels below the nation."""
        return list(dict.fromkeys(tuple(path[:depth]) for path in self.regions))

    def codes(self, depth: int) -> np.ndarray:
        """For each smallest region, the one of `paths` that holds it."""
        codes = {path: code for code, path in enumerate(self.paths(depth))}
        return np.array([codes[tuple(path[:depth])] for path in self.regions])

    def among(self, larger: list[list[str]]) -> np.ndarray:
        """For each smallest region, the one of these paths that holds it, or -1."""
        found = np.full(len(self.regions), -1)
        for number, path in enumerate(larger):
            found[[region[: len(path)] == path for region in self.regions]] = number
        return found


@dataclass(frozen=True)
class Cells(Arrays):
    """Cells with exposure above zero, in any order. No value is missing."""

    row: np.ndarray  # int32
    col: np.ndarray  # int32
    exposure: np.ndarray  # float32
    type: np.ndarray  # int32 into Labels.types
    region: np.ndarray  # int32 into Labels.regions
    covariates: np.ndarray  # float32 (cells, Labels.columns), in the user's units
    classes: np.ndarray | None = field(default=None, kw_only=True)  # uint8 (cells, Labels.effects), if there are any

    def keys(self, width: int) -> np.ndarray:
        return self.row.astype(np.int64) * width + self.col


@dataclass(frozen=True)
class Pieces(Cells):
    """The settled cells under each cluster, sorted by cluster. `exposure` is that of the whole cell.

    A survey column replaces its layer's values. A cluster without geometry is one piece with row and column -1.
    """

    cluster: np.ndarray  # int32 row of the cluster table
    share: np.ndarray  # float64: the part of the cell's exposure that lies in the cluster

    def of_clusters(self, chosen: np.ndarray) -> Self:
        """The pieces of the clusters with these numbers, which are numbered anew in that order."""
        number = np.full(max(self.cluster.max(initial=0), chosen.max(initial=0)) + 1, -1, np.int32)
        number[chosen] = np.arange(len(chosen))
        kept = np.flatnonzero(number[self.cluster] >= 0)
        pieces = self.take(kept[np.argsort(number[self.cluster[kept]], kind="stable")])
        return replace(pieces, cluster=number[pieces.cluster])


@dataclass(frozen=True)
class DisplacedPieces(Pieces):
    """Those of a survey with displaced points. Such a cluster lies at one of its pieces, and it is not known which.

    There `share` is the cluster's exposure in units of the cell's, times the chance that it lies there.
    """

    place: np.ndarray  # int32 below PLACES; -1 for a piece of a cluster that was not displaced
    chance: np.ndarray  # float64: that the cluster lies there

    def at_place(self, place: int) -> Self:
        """The pieces if every displaced cluster lay at this one of its places."""
        pieces = self.take((self.place == place) | (self.place < 0))
        return replace(pieces, share=pieces.share / pieces.chance, chance=np.ones(len(pieces.chance)))

    @property
    def concentration(self) -> np.ndarray:
        """The factor on each piece's noise variance that gives a cluster the noise of as many cells as it fills.

        Without it, noise would average out over all the places where the cluster may be.
        """
        return np.where(self.place < 0, 1, 1 / np.maximum(self.share, self.chance))


@dataclass(frozen=True)
class Survey:
    """Clusters and their pieces.

    `clusters` has the columns id, count, exposure (the sum over pieces; 0 where there are none), type and region (the
    codes with most exposure), and x and y (the centre in the grid's CRS; NaN without geometry). Where the config names
    them it also has weight, stratum (text), fold (text), source (text) and date (a decimal year). Where counts
    were scaled up from a part, count_variance is the variance of their logs. Where households were counted beside
    people, households has them, and is NaN if unknown. Where exposure is both
    a column and a map, is_lump marks those that cover no settled cell, such as points: all of their
    exposure is in one piece. With displaced points, displacement is in metres, and place_variance is that of log
    density between a cluster's places. Where outlines hold more than their share of the cells that they cut,
    exposure_sd is the sd of log exposure, an error that all clusters share. An id repeats only for a revisit, on
    another date.
    """

    clusters: pd.DataFrame
    pieces: Pieces
    unsettled: Pieces | None = None  # the same for the squares of `Prepared.unsettled`

    @property
    def n_usable(self) -> int:
        return int(((self.clusters["count"] > 0) & (self.clusters["exposure"] > 0)).sum())

    @property
    def shows_empty_land(self) -> bool:
        counts = self.clusters["count"][self.clusters["exposure"] > 0]
        return bool((counts == 0).mean() >= EMPTY_SHARE)

    def regrouped(self, clusters: pd.DataFrame, change: Callable[[Pieces], Pieces]) -> Self:
        """With other clusters, whose pieces `change` makes from the present ones."""
        return type(self)(clusters, change(self.pieces), self.unsettled and change(self.unsettled))

    def subset(self, keep: np.ndarray) -> Self:
        """The clusters that a boolean mask selects, or those with these numbers in this order."""
        chosen = np.arange(len(self.clusters))[keep]
        return self.regrouped(self.clusters.iloc[chosen].reset_index(drop=True), lambda own: own.of_clusters(chosen))


@dataclass(frozen=True)
class Unsettled:
    """The mapped land that has no exposure, in the squares of a coarse lattice. People who live there are off the map.

    Each square is described like a cell. Its row, column, region and covariates are those of its most central unsettled
    cell, its exposure is the number of its unsettled cells, and its type is one past the last settlement type.
    """

    side: int  # cells
    squares: Cells  # in order of the lattice's rows and columns
    columns: list[str]  # the names of the columns of `squares.covariates`
    land: Runs  # the mapped cells, less those that any outlines of regions do not wholly cover


@dataclass(frozen=True)
class Frame:
    """The areas that the survey could have drawn."""

    size: int  # of those on the map
    land: Runs  # the cells that they touch
    outlines: Packed

    def lacks(self, row: np.ndarray, col: np.ndarray, width: int) -> np.ndarray:
        """Which of these cells had no chance."""
        return ~in_runs(self.land, row.astype(np.int64) * width + col, width)


@dataclass(frozen=True)
class Prepared:
    labels: Labels
    survey: Survey
    grid: Grid | None  # None when the clusters have no coordinates
    cells: Cells | None  # None when layers are survey columns only, so that there is no map
    mapped: Runs | None  # the cells whose exposure is known, zero included
    notes: list[str]  # what was filled, repaired or found odd, for the user
    unsettled: Unsettled | None = None  # None unless the survey found people off the map
    # Where the regions are polygons: the settled cells that they cover in part, and the positions of those beyond them.
    coast: Coast | None = None
    in_no_region: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    frame: Frame | None = None
    unvisited: list[list[str]] = field(default_factory=list)  # the paths of the regions that the survey did not visit
    doubts: list[tuple[str, str]] = field(default_factory=list)  # as in `Findings`
    response: list[dict[str, Any]] = field(default_factory=list)  # the rows of `response_by_stratum`
    feature_layers: list[str] = field(default_factory=list)  # the config's keys of the quantities made from features

    @property
    def places(self) -> list[Cells]:
        """Where the map may put people: the settled cells, and then any squares."""
        return [one for one in (self.cells, self.unsettled and self.unsettled.squares) if one]

    def resident_types(self, types: np.ndarray) -> np.ndarray:
        """For types of `places`, those whose demography they have. Squares have that of the type with most cells."""
        assert self.cells is not None
        return np.where(types < len(self.labels.types), types, np.bincount(self.cells.type).argmax())

    def save(self, folder: Path) -> None:
        about: dict[str, Any] = {
            "labels": asdict(self.labels),
            "grid": self.grid and asdict(self.grid),
            "notes": self.notes,
            "doubts": [(kind, as_json(said)) for kind, said in self.doubts],
            "response": self.response,
            "unvisited": self.unvisited,
            "feature_layers": self.feature_layers,
        }
        parts: dict[str, Arrays | None] = {"cells": self.cells, "mapped": self.mapped, "coast": self.coast}
        if frame := self.frame:
            parts |= {"frame": frame.outlines, "frame/land": frame.land}
            about["frame_size"] = frame.size
        if unsettled := self.unsettled:
            parts |= {"squares": unsettled.squares, "land": unsettled.land, "square_pieces": self.survey.unsettled}
            about["unsettled"] = {"side": unsettled.side, "columns": unsettled.columns}
        with atomic(folder) as scratch:
            self.survey.pieces.save(scratch / "pieces")
            for name, part in parts.items():
                if part:
                    part.save(scratch / name)
            self.survey.clusters.to_parquet(scratch / "clusters.parquet")
            save_array(scratch / "in_no_region.npy", self.in_no_region)
            write_json(scratch / "prepared.json", about)

    @classmethod
    def load(cls, folder: Path) -> Self:
        def part(kind: type[Arrays], name: str) -> Any:
            return kind.load(folder / name) if (folder / name).is_dir() else None

        about, clusters = read_json(folder / "prepared.json"), pd.read_parquet(folder / "clusters.parquet")
        pieces = part(DisplacedPieces if "place_variance" in clusters else Pieces, "pieces")
        squares, outlines = part(Cells, "squares"), part(Packed, "frame")
        return cls(
            labels=Labels(**about["labels"]),
            survey=Survey(clusters, pieces, part(Pieces, "square_pieces")),
            grid=about["grid"] and Grid(**about["grid"]),
            cells=part(Cells, "cells"),
            mapped=part(Runs, "mapped"),
            notes=about["notes"],
            unsettled=squares and Unsettled(squares=squares, land=part(Runs, "land"), **about["unsettled"]),
            coast=part(Coast, "coast"),
            in_no_region=load_array(folder / "in_no_region.npy"),
            frame=outlines and Frame(about["frame_size"], part(Runs, "frame/land"), outlines),
            unvisited=about["unvisited"],
            doubts=[(kind, from_json(said)) for kind, said in about["doubts"]],
            response=about["response"],
            feature_layers=about.get("feature_layers", []),
        )


def refuse_too_few(usable: int, *, has_survey: bool) -> None:
    fewest, units = (FEWEST_CLUSTERS, "clusters") if has_survey else (FEWEST_AREAS, "counted areas")
    if usable < fewest:
        raise InputError(
            f"Only {usable} {units} have both people and exposure, and a fit needs {fewest}. Check that they lie on "
            "the exposure layer, or give more of them."
        )
