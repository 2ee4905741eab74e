"""All that is needed to make any draw of any cell: what is known of the cell, and the draws of the parameters.

docs/methods.md explains the terms, and docs/reference/store.md lists the files that hold these arrays.
"""

from collections import namedtuple
from dataclasses import dataclass, fields, replace
from typing import ClassVar, Self

import numpy as np

from peoplegrid.core.files import Arrays

EFFECT_ROW, VARIANCE_ROW, IS_OFF_MAP, EFFECT_BITS = range(4)  # the columns of `Recipe.group_rows`
OF_MEMBER = ("offset", "density_index", "noise_sd", "thinness", "emptiness")  # the features in which variants differ
SETTINGS = np.dtype(  # of `Recipe.settings`, which is a record so that the kernel and the store have it by name
    [
        ("seed", np.int64),
        ("patch_shift", np.int64),  # log2 of a patch's side in cells
        ("mean_one", np.int64),  # 1 if cell noise has mean one
        ("thin_follows_vacancy", np.int64),  # 1 if the vacancy probit applies to thin patches too, and has a field
        ("off_map_lattice", np.int64),  # the finest lattice of the fields off the map
    ]
)


@dataclass(frozen=True)
class Features(Arrays):
    """One row for each settled cell, each square of unsettled land, or each piece of a cluster."""

    row: np.ndarray  # int32; with `col` it keys the noise
    col: np.ndarray  # int32
    group: np.ndarray  # int32: its row of the recipe's group tables, which stands for a settlement type in a region
    offset: np.ndarray  # float32: log exposure plus the posterior mean of the covariates' effects
    density_index: np.ndarray  # float32: how dense the cell is expected to be, in standard deviations of the survey
    noise_sd: np.ndarray  # float32: the standard deviation of the cell's own log noise
    thinness: np.ndarray  # float32: the cell's part of the probit of being thinly inhabited
    emptiness: np.ndarray  # float32: the cell's part of the probit of holding nobody
    bin: np.ndarray  # uint8 (cells, regressors): which row of `Recipe.effect` each regressor takes
    # uint8 (squares, regressors): further columns of `bin` for the last rows, if only those have so many regressors
    square_bin: np.ndarray | None = None
    # In a stack of variants, the features above are those of one member, and these two give every member's.
    member_values: np.ndarray | None = None  # float32 (cells, members, 5): each of OF_MEMBER, less the feature above
    member_bin: np.ndarray | None = None  # uint8 (cells, members, regressors)

    def take(self, index: np.ndarray | slice) -> Self:
        """With all the columns of `bin`."""
        if self.square_bin is None:
            return super().take(index)
        rows = np.arange(*index.indices(len(self.row))) if isinstance(index, slice) else index
        square = rows - (len(self.row) - len(self.square_bin))
        further = np.zeros((len(rows), self.square_bin.shape[1]), np.uint8)
        further[square >= 0] = self.square_bin[square[square >= 0]]
        taken = replace(self, square_bin=None).take(index)
        return replace(taken, bin=np.hstack([taken.bin, further]))

    def with_square_bins(self, recipe: "Recipe", n_settled: int) -> Self:
        """With the columns of `bin` that no settled cell needs moved to `square_bin`, to keep the store small."""
        types = np.unique(recipe.group_rows[recipe.group_rows[:, IS_OFF_MAP] == 0, EFFECT_ROW])
        width = len(np.trim_zeros(recipe.effect[types].any(axis=(0, 2, 3)), "b"))
        if n_settled == len(self.row) or width >= self.bin.shape[1]:
            return self
        return replace(self, bin=self.bin[:, :width].copy(), square_bin=self.bin[n_settled:, width:].copy())

    def with_members(self, members: list["Features"]) -> Self:
        values = [np.column_stack([getattr(own, name) - getattr(self, name) for name in OF_MEMBER]) for own in members]
        bins = np.stack([own.bin for own in members], axis=1)
        return replace(self, bin=self.bin[:, :0], member_values=np.stack(values, axis=1), member_bin=bins)

    def member(self, number: int) -> "Features":
        """A change to `offset`, such as known totals make, carries over to every member."""
        assert self.member_values is not None and self.member_bin is not None
        values = {name: getattr(self, name) + self.member_values[:, number, j] for j, name in enumerate(OF_MEMBER)}
        return Features(row=self.row, col=self.col, group=self.group, bin=self.member_bin[:, number], **values)


@dataclass(frozen=True)
class Recipe(Arrays):
    """Float32 tables whose last axis is the draw, unless stated."""

    WITHOUT_DRAWS: ClassVar[set[str]] = {"group_rows", "node_key", "bank", "settings"}  # the others end in the draw

    group_level: np.ndarray  # (groups, draws): log density
    group_slope: np.ndarray  # (groups, draws): its slope on `Features.density_index`
    group_emptiness: np.ndarray  # (groups, draws); no rows if the model has no empty patches
    # int32 (groups, 4): its rows of `effect` and `noise_sd_ratio`; 1 if it is off the map; see `with_short_effects`
    group_rows: np.ndarray
    effect: np.ndarray  # (types, regressors, bins, draws): each effect less its posterior mean, times 2^EFFECT_BITS
    noise_sd_ratio: np.ndarray  # (variance groups, draws): multiplies `Features.noise_sd`
    node_key: np.ndarray  # int64 (nodes,), sorted: the nodes that were fitted
    node_value: np.ndarray  # (nodes, draws)
    field_sd: np.ndarray  # (fields, lattices, draws): for drawing every other node
    thin: np.ndarray  # (3, draws): the probit of a patch being thin; the mean and sd of its log factor then
    bank: np.ndarray  # (rows, 2 × draws): standard normal noise, see `noise.make_bank`
    settings: np.ndarray  # one record of SETTINGS
    # In a stack of variants, each member has a range of the draws in every table.
    member_first: np.ndarray | None = None  # int64 (members + 1,): the first draw of each
    member_settings: np.ndarray | None = None  # (members,): its own `settings`

    @property
    def n_draws(self) -> int:
        return int(self.group_level.shape[1])

    def of_groups(self, group: np.ndarray) -> Self:
        """The recipe whose groups are these, in this order."""
        tables = {name: table for name, table in self.arrays().items() if name.startswith("group_") and len(table)}
        return replace(self, **{name: table[group] for name, table in tables.items()})

    def first_draws(self, n: int) -> Self:
        tables = {name: table for name, table in self.arrays().items() if name not in self.WITHOUT_DRAWS}
        return replace(self, **{name: np.ascontiguousarray(table[..., :n]) for name, table in tables.items()})

    def with_short_effects(self) -> Self:
        """With `effect` in 16-bit fixed point, which halves what the generator reads of it for each cell.

        Each type gets as many binary places as leave room for the sum of its effects. That is usually about 12.
        """
        plain = self.with_float_effects()
        largest = np.abs(plain.effect).max(axis=2).sum(axis=1).max(axis=1)
        room = np.iinfo(np.int16).max - plain.effect.shape[1]  # each effect may be rounded up
        bits = np.floor(np.log2(room / np.maximum(largest, 0.1))).astype(np.int32)
        effect = np.rint(np.ldexp(plain.effect, bits[:, None, None, None])).astype(np.int16)
        return plain._with_effects(effect, bits)

    def with_float_effects(self) -> Self:
        bits = np.zeros(len(self.effect), np.int32)
        bits[self.group_rows[:, EFFECT_ROW]] = self.group_rows[:, EFFECT_BITS]
        effect = np.ldexp(self.effect.astype(np.float32), -bits[:, None, None, None])
        return self._with_effects(effect, np.zeros_like(bits))

    def _with_effects(self, effect: np.ndarray, bits: np.ndarray) -> Self:
        rows = self.group_rows.copy()
        rows[:, EFFECT_BITS] = bits[rows[:, EFFECT_ROW]]
        return replace(self, effect=effect, group_rows=rows)


def _always_present(kind: type[Arrays]) -> list[str]:
    return [field.name for field in fields(kind) if field.default is not None]


# Numba takes named tuples, but not dataclasses.
FeatureArrays = namedtuple("FeatureArrays", _always_present(Features))  # type: ignore[misc]
RecipeArrays = namedtuple("RecipeArrays", _always_present(Recipe))  # type: ignore[misc]
