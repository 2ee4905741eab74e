"""The prediction formula, compiled. Every inner loop runs over draws, in float32, so that it vectorises.

log rate = offset + group level + density index × group slope + effects + fields + cell noise + a thin patch's factor

and the rate is zero where the patch is empty. docs/methods.md explains each part.
"""

import math
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numba import float32, uint64
from numpy.typing import DTypeLike

from peoplegrid.core.code import named_by_imports
from peoplegrid.draws.noise import CELL, EMPTY, NODE, THIN, THIN_SIZE, noise_of
from peoplegrid.draws.recipe import EFFECT_BITS, EFFECT_ROW, IS_OFF_MAP, VARIANCE_ROW, Recipe
from peoplegrid.model.lattice import FINEST, GROWTH, LEVEL, OFF_EMPTY, OFF_LEVEL, SLOPE, VACANCY, bilinear, node_key

# Neighbouring squares share nodes, so each lattice keeps the fields at a window of KEPT × KEPT nodes. A node's slot
# follows from its row and column modulo KEPT. Each slot has a row of draws for LEVEL, for SLOPE and for VACANCY.
KEPT, ROLES = 4, 3
ZEROS = 0  # the row that stands for a field that is absent
NO_FIELD = -1
RULED_OUT = -8.5  # a group's probit is lower only if it is `posterior.NEVER`
TELLING_DRAWS = 16  # an effect that is zero in so many draws is absent
CACHE_LINE = 64  # bytes
# Every user waits once for this file to compile. That takes half as long if LLVM does the inlining and not Numba, and
# if the compiled code makes no arrays, so that it needs neither Numba's runtime (`_nrt`) nor its counts of references.
_FAST = {"contract", "reassoc", "nnan", "ninf", "nsz", "arcp"}
_OPTIONS: dict[str, Any] = {"fastmath": _FAST, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
# Numba compiles a function again for each literal argument, so callers write np.int64(1) for 1.
_step: Any = numba.njit(forceinline=True, **_INTERNAL)
_loop: Any = numba.njit(**_INTERNAL)


def aligned(shape: tuple[int, int], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An empty array that starts on a cache line. A vector that lies across two lines is slower to read and write."""
    flat = np.empty(shape[0] * shape[1] + CACHE_LINE, dtype)
    return flat[-flat.ctypes.data % CACHE_LINE // flat.itemsize :][: shape[0] * shape[1]].reshape(shape)


class Workspace(NamedTuple):
    """The rows of draws in which one call of `generate` works. Neighbouring cells share those of nodes and patches."""

    nodes: np.ndarray  # the row ZEROS, and then those of each slot
    in_slot: np.ndarray  # the place of the node that each slot holds
    in_square: np.ndarray  # for each lattice, the place of the square whose corners were last entered
    effects: np.ndarray  # the sum of a cell's effects, in the type of their table
    rates: np.ndarray  # of a cell; at first the logs of those that it has in an ordinary patch
    vacancy: np.ndarray  # the probit that groups and fields give
    thin_above: np.ndarray  # the thinness above which a cell in this patch is thin
    log_thin: np.ndarray  # the log of its factor then
    mean_factor: np.ndarray  # that of thin and empty patches, where their noise is averaged out

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        n_lattices, length = recipe.field_sd.shape[1], -(-recipe.n_draws // CACHE_LINE) * CACHE_LINE

        nodes, of_cell = aligned((1 + n_lattices * KEPT**2 * ROLES, length)), aligned((5, length))
        nodes[ZEROS] = of_cell[:] = 0
        places = np.full(n_lattices * KEPT**2, -1, np.int64), np.full(n_lattices, -1, np.int64)
        return cls(nodes, *places, aligned((1, length), recipe.effect.dtype)[0], *of_cell)


def regressors_in_use(effect: np.ndarray) -> np.ndarray:
    """For each type. The table is as wide as the longest list of regressors, and zeros fill out the others."""
    is_used = effect[..., :TELLING_DRAWS].any(axis=(2, 3))
    return np.asarray((is_used * np.arange(1, effect.shape[1] + 1)).max(axis=1, initial=0))


@_step
def _exp(x: np.float32) -> np.float32:
    """exp to a relative error of 3e-6, in operations that vectorise: 2^whole from its bits, 2^part by its series."""
    power = min(max(x, float32(-60)), float32(60)) * float32(1.442695041)
    whole = np.rint(power)
    f = (power - whole) * float32(0.693147181)
    series = float32(1 / 6) + f * (float32(1 / 24) + f * float32(1 / 120))
    series = float32(1) + f * (float32(1) + f * (float32(0.5) + f * series))
    return series * np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)


@_step
def _below(x: np.float32) -> np.float32:
    """The normal distribution function, in the logistic approximation that the Stan program uses."""
    return float32(1) / (float32(1) + _exp(-x * np.sqrt(float32(8 / np.pi) + float32(0.25) * x * x)))


@_step
def _blend(table: np.ndarray, rows: tuple, weights: tuple, d: int) -> np.float32:
    """A weighted sum of four rows, in one draw."""
    north = weights[0] * table[rows[0], d] + weights[1] * table[rows[1], d]
    return north + weights[2] * table[rows[2], d] + weights[3] * table[rows[3], d]


@_step
def _weights(down: float, across: float, times: float) -> tuple:
    a, b, c, e = bilinear(down, across)
    return float32(a * times), float32(b * times), float32(c * times), float32(e * times)


@_step
def _slot(lattice: int, i: int, j: int) -> int:
    return (lattice * KEPT + i % KEPT) * KEPT + j % KEPT


@_step
def _corners(lattice: int, i: int, j: int, south: int, east: int) -> tuple:
    """The slots of the nodes (i, j) to (i + `south`, j + `east`), in the order of `bilinear`."""
    north_west, north_east = _slot(lattice, i, j), _slot(lattice, i, j + east)
    return north_west, north_east, _slot(lattice, i + south, j), _slot(lattice, i + south, j + east)


@_step
def _rows(slots: tuple, role: int, is_present: bool) -> tuple:
    """Those of one field in four slots."""
    first, step = (1 + role, ROLES) if is_present else (ZEROS, 0)
    a, b, c, e = slots
    return uint64(first + a * step), uint64(first + b * step), uint64(first + c * step), uint64(first + e * step)


@_loop
def _enter_node(
    nodes: np.ndarray, lattice: int, i: int, j: int, role: int, field: int, tables: tuple, span: tuple
) -> None:
    """Fill a node's row with its own values of a field, plus those of all coarser lattices there."""
    keys, values, field_sd, bank, seed = tables
    down, across = i % GROWTH, j % GROWTH
    weights, own = _weights(down / GROWTH, across / GROWTH, float32(1)), uint64(1 + role + _slot(lattice, i, j) * ROLES)
    # A node on an edge of the coarser square reads only that edge, so it is the same from either side.
    slots = _corners(lattice + 1, i // GROWTH, j // GROWTH, np.int64(down > 0), np.int64(across > 0))
    above, key = _rows(slots, role, lattice + 1 < field_sd.shape[1]), node_key(field, lattice, i, j)
    found, high = 0, len(keys)
    while found < high:  # np.searchsorted is slow to compile
        middle = (found + high) // 2
        found, high = (middle + 1, high) if keys[middle] < key else (found, middle)
    if found < len(keys) and keys[found] == key:
        for d in range(span[0], span[1]):
            nodes[own, d] = values[uint64(found), d] + _blend(nodes, above, weights, d)
    else:
        (line, start), sd = noise_of(bank, seed, NODE, key), field_sd[field, lattice]
        for d in range(span[0], span[1]):
            nodes[own, d] = sd[d] * bank[line, start + d] + _blend(nodes, above, weights, d)


@_loop
def _add_effects(total: np.ndarray, effect: np.ndarray, first: int, bins: np.ndarray, n: int, span: tuple) -> None:
    """Add a cell's row of `n` regressors from the `first` on, in the type of their (regressors, bins, draws) table."""
    number = effect.dtype.type
    for a in range(0, n, 4):
        b = a + (a + 1 < n)
        c = b + (a + 2 < n)
        e = c + (a + 3 < n)
        one, two = effect[first + a, bins[a]], effect[first + b, bins[b]]
        three, four = effect[first + c, bins[c]], effect[first + e, bins[e]]
        for d in range(span[0], span[1]):
            total[d] += one[d] + number(b - a) * two[d] + number(c - b) * three[d] + number(e - c) * four[d]


@_loop
def _add(total: np.ndarray, weight: float, rates: np.ndarray, span: tuple) -> None:
    for d in range(span[0], span[1]):
        total[d] += weight * rates[d]


@_loop
def _mean_and_variance(probit: np.ndarray, added: np.ndarray, span: tuple) -> tuple[np.float32, np.float32]:
    """Of the sum of two vectors of draws."""
    total, squares, n = float32(0), float32(0), float32(span[1] - span[0])
    for d in range(span[0], span[1]):
        total += probit[d] + added[d]
        squares += (probit[d] + added[d]) * (probit[d] + added[d])
    return total / n, squares / n - (total / n) * (total / n)


@numba.njit(cache=True, nogil=True, **_OPTIONS)
@named_by_imports
def generate(
    features: Any,
    square_bin: np.ndarray,
    recipe: Any,
    n_regressors: np.ndarray,
    work: Workspace,
    cell: np.ndarray,
    weight: np.ndarray,
    owner: np.ndarray,
    thin_factor: np.ndarray | None,
    first_draw: int,
    last_draw: int,
    sums: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add the weighted rates of each cell to `sums[owner, first_draw:last_draw]`. It is fastest with sorted cells.

    Given `thin_factor`, the mean factor of a thin patch in each draw, the noise of cells and patches is averaged out.
    Where `moments` has rows, it gets for each cell: its mean rate; the mean and sd of its log rate in an ordinary
    patch; the share of draws in which it is empty; and the probit of its being thin. `features` and `recipe` are a
    `FeatureArrays` and a `RecipeArrays`. `square_bin` is that of the features, or has no rows, and `n_regressors` is
    from `regressors_in_use`.
    """
    level, slope, group_emptiness = recipe.group_level, recipe.group_slope, recipe.group_emptiness
    sd_ratio, thin, bank, settings = recipe.noise_sd_ratio, recipe.thin, recipe.bank, recipe.settings[0]
    seed, patch_shift, half = settings.seed, settings.patch_shift, float32(0.5 * settings.mean_one)
    n_lattices = recipe.field_sd.shape[1]
    bins, first_square, has_emptiness = features.bin, len(features.row) - len(square_bin), len(group_emptiness) > 0
    node_tables = (recipe.node_key, recipe.node_value, recipe.field_sd, bank, seed)
    on_map_fields = (LEVEL, SLOPE, VACANCY if settings.thin_follows_vacancy else NO_FIELD)
    off_map_fields = (OFF_LEVEL, NO_FIELD, OFF_EMPTY)
    span, draws = (uint64(first_draw), uint64(last_draw)), last_draw - first_draw  # unsigned, or loops do not vectorise

    nodes, in_slot, in_square, effects, rates, vacancy, thin_above, log_thin, mean_factor = work
    thin_mean, thin_variance = _mean_and_variance(thin[0], vacancy, span)
    in_patch = -1

    for position in range(len(cell)):
        c = cell[position]
        if position and c == cell[position - 1] and not len(moments):
            _add(sums[owner[position]], weight[position], rates, span)
            continue
        row, col, group = np.int64(features.row[c]), np.int64(features.col[c]), uint64(features.group[c])
        offset, index = features.offset[c], features.density_index[c]
        is_off_map, kind = recipe.group_rows[group, IS_OFF_MAP], recipe.group_rows[group, EFFECT_ROW]
        apart = np.int64(is_off_map) << 62  # people off the map have patches and squares of their own

        fields = off_map_fields if is_off_map else on_map_fields
        finest = settings.off_map_lattice if is_off_map else 0
        spacing, has_fields = FINEST * GROWTH**finest, n_lattices > 0
        (i, down), (j, across) = divmod(row, spacing), divmod(col, spacing)
        if has_fields and in_square[finest] != apart + (i << 32) + j:
            for lattice in range(n_lattices - 1, finest - 1, -1):
                top, left = row // (FINEST * GROWTH**lattice), col // (FINEST * GROWTH**lattice)
                if in_square[lattice] == apart + (top << 32) + left:
                    continue
                in_square[lattice] = apart + (top << 32) + left
                for node_i in range(top, top + 2):
                    for node_j in range(left, left + 2):
                        slot, place = _slot(lattice, node_i, node_j), apart + (node_i << 32) + node_j
                        for role in range(ROLES if in_slot[slot] != place else 0):
                            if fields[role] != NO_FIELD:
                                _enter_node(nodes, lattice, node_i, node_j, role, fields[role], node_tables, span)
                        in_slot[slot] = place
        weights = _weights((down + 0.5) / spacing, (across + 0.5) / spacing, float32(1))
        slope_weights = _weights((down + 0.5) / spacing, (across + 0.5) / spacing, index)
        slots = _corners(finest, i, j, np.int64(1), np.int64(1))
        levels = _rows(slots, np.int64(LEVEL), has_fields)
        slopes = _rows(slots, np.int64(SLOPE), has_fields and fields[SLOPE] != NO_FIELD)

        line, start = noise_of(bank, seed, CELL, (row << 32) + col)
        cell_sd = features.noise_sd[c] if thin_factor is None else float32(0)
        variance_row = uint64(recipe.group_rows[group, VARIANCE_ROW])
        for d in range(span[0], span[1]):
            effects[d] = 0
        n_own = min(n_regressors[kind], bins.shape[1])
        _add_effects(effects, recipe.effect[kind], np.int64(0), bins[c], n_own, span)
        if c >= first_square:
            further = square_bin[c - first_square]
            _add_effects(effects, recipe.effect[kind], bins.shape[1], further, len(further), span)
        step = float32(math.ldexp(1.0, -recipe.group_rows[group, EFFECT_BITS]))

        pivot, log_sum, log_squares = offset + level[group, first_draw], float32(0), float32(0)
        for d in range(span[0], span[1]):
            sd = cell_sd * sd_ratio[variance_row, d]
            own = offset + level[group, d] + index * slope[group, d] + sd * (bank[line, start + d] - half * sd)
            own += step * float32(effects[d])
            own += _blend(nodes, levels, weights, d) + _blend(nodes, slopes, slope_weights, d)
            rates[d] = own
            log_sum += own - pivot
            log_squares += (own - pivot) * (own - pivot)

        thinness, emptiness = features.thinness[c], features.emptiness[c]
        # A model with people off the map but no vacancy rules out empty patches in the settled groups.
        may_be_empty = has_emptiness and (group_emptiness[group, first_draw] > RULED_OUT or emptiness != 0)
        if may_be_empty:
            vacancies = _rows(slots, np.int64(VACANCY), has_fields and fields[VACANCY] != NO_FIELD)
            for d in range(span[0], span[1]):
                vacancy[d] = group_emptiness[group, d] + _blend(nodes, vacancies, weights, d)

        follows = float32(settings.thin_follows_vacancy and not is_off_map)
        rate_sum, n_empty = float32(0), float32(0)
        place = apart + ((row >> patch_shift) << 32) + (col >> patch_shift)
        if thin_factor is None and place != in_patch:
            in_patch = place
            thin_line, thin_start = noise_of(bank, seed, THIN, place)
            size_line, size_start = noise_of(bank, seed, THIN_SIZE, place)
            for d in range(span[0], span[1]):
                thin_above[d] = bank[thin_line, thin_start + d] - thin[0, d]
                log_thin[d] = thin[1, d] + thin[2, d] * bank[size_line, size_start + d]
        if thin_factor is not None:  # in three loops, since one with all of this is not vectorised
            for d in range(span[0], span[1]):
                chance = _below(thin[0, d] + thinness + follows * vacancy[d])
                mean_factor[d] = float32(1) + chance * (thin_factor[d] - float32(1))
            if may_be_empty:
                for d in range(span[0], span[1]):
                    mean_factor[d] *= _below(-vacancy[d] - emptiness)
            for d in range(span[0], span[1]):
                rates[d] = _exp(rates[d]) * mean_factor[d]
        elif may_be_empty:
            empty_line, empty_start = noise_of(bank, seed, EMPTY, place)
            for d in range(span[0], span[1]):
                is_thin = float32(thin_above[d] < thinness + follows * vacancy[d])
                is_empty = float32(bank[empty_line, empty_start + d] < vacancy[d] + emptiness)
                rate = _exp(rates[d] + is_thin * log_thin[d]) * (float32(1) - is_empty)
                n_empty += is_empty
                rate_sum += rate
                rates[d] = rate
        else:
            for d in range(span[0], span[1]):
                rate = _exp(rates[d] + float32(thin_above[d] < thinness) * log_thin[d])
                rate_sum += rate
                rates[d] = rate

        _add(sums[owner[position]], weight[position], rates, span)
        if len(moments):
            log_mean, mean, variance = log_sum / draws, thin_mean, thin_variance
            if follows:
                mean, variance = _mean_and_variance(thin[0], vacancy, span)
            moments[position, 0] = rate_sum / draws
            moments[position, 1] = pivot + log_mean
            moments[position, 2] = np.sqrt(np.maximum(log_squares / draws - log_mean * log_mean, 0.0))
            moments[position, 3] = n_empty / draws
            moments[position, 4] = (mean + thinness) / np.sqrt(1 + variance)
