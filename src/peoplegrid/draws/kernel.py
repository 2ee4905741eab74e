"""The prediction formula, compiled. Every inner loop runs over draws, in float32, so that it vectorises.

log rate = offset + group level + density index × group slope + effects + fields + cell noise + a thin patch's factor

and the rate is zero where the patch is empty. docs/model.md explains each part.
"""

# ruff: noqa: B023 (the function that is defined for each cell is called only for that cell)

import math
from typing import Any

import numba
import numpy as np
from numba import float32, uint64

from peoplegrid.core.code import named_by_imports
from peoplegrid.draws.noise import CELL, EMPTY, NODE, THIN, THIN_SIZE, noise_of
from peoplegrid.draws.recipe import EFFECT_BITS, EFFECT_ROW, IS_OFF_MAP, VARIANCE_ROW
from peoplegrid.model.lattice import FINEST, GROWTH, LEVEL, OFF_EMPTY, OFF_LEVEL, SLOPE, VACANCY, bilinear, node_key

# Neighbouring squares share nodes, so each lattice keeps the fields at a window of KEPT × KEPT nodes. A node's slot
# follows from its row and column modulo KEPT. Each slot has a row of draws for LEVEL, for SLOPE and for VACANCY.
KEPT, ROLES = 4, 3
ZEROS = 0  # the row that stands for a field that is absent
NO_FIELD = -1
RULED_OUT = -8.5  # a group's probit is lower only if it is `posterior.NEVER`
TELLING_DRAWS = 16  # an effect that is zero in so many draws is absent
FLUSH = 128  # cells added up in float32 before the sum moves to float64
_FAST = {"contract", "reassoc", "nnan", "ninf", "nsz", "arcp"}
_step = numba.njit(fastmath=_FAST, inline="always", error_model="numpy")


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
def _row(lattice: int, i: int, j: int, role: int, is_present: bool) -> np.uint64:
    return uint64(1 + _slot(lattice, i, j) * ROLES + role if is_present else ZEROS)


@_step
def _corners(lattice: int, i: int, j: int, south: int, east: int, role: int, is_present: bool) -> tuple:
    """The rows of the nodes (i, j) to (i + `south`, j + `east`), in the order of `bilinear`."""
    return (
        _row(lattice, i, j, role, is_present),
        _row(lattice, i, j + east, role, is_present),
        _row(lattice, i + south, j, role, is_present),
        _row(lattice, i + south, j + east, role, is_present),
    )


@_step
def _enter_node(
    nodes: np.ndarray, lattice: int, i: int, j: int, fields: tuple, tables: tuple, seed: int, span: tuple
) -> None:
    """Fill the rows of one node with its own values of the `fields`, plus those of all coarser lattices there."""
    keys, values, field_sd, bank = tables
    (up_i, down), (up_j, across) = divmod(i, GROWTH), divmod(j, GROWTH)
    weights, has_coarser = _weights(down / GROWTH, across / GROWTH, 1.0), lattice + 1 < field_sd.shape[1]
    for role in range(ROLES):
        if fields[role] == NO_FIELD:
            continue
        field, level, own = uint64(fields[role]), uint64(lattice), _row(lattice, i, j, role, True)
        # A node on an edge of the coarser square reads only that edge, so it is the same from either side.
        above = _corners(lattice + 1, up_i, up_j, min(down, 1), min(across, 1), role, has_coarser)
        key = node_key(fields[role], lattice, i, j)
        found = np.searchsorted(keys, key)
        if found < len(keys) and keys[found] == key:
            for d in range(span[0], span[1]):
                nodes[own, d] = values[uint64(found), d] + _blend(nodes, above, weights, d)
        else:
            line, start = noise_of(bank, seed, NODE, key)
            for d in range(span[0], span[1]):
                nodes[own, d] = field_sd[field, level, d] * bank[line, start + d] + _blend(nodes, above, weights, d)


@_step
def _add_effects(total: np.ndarray, effect: np.ndarray, first: int, n_bins: int, bins: np.ndarray, span: tuple) -> None:
    """Add a cell's row of each regressor, in the table's own type. Each has `n_bins` rows, from row `first`."""
    number, n = effect.dtype.type, len(bins)
    for a in range(0, n, 4):
        b, c, e = min(a + 1, n - 1), min(a + 2, n - 1), min(a + 3, n - 1)
        rows = (
            uint64(first + a * n_bins + bins[a]),
            uint64(first + b * n_bins + bins[b]),
            uint64(first + c * n_bins + bins[c]),
            uint64(first + e * n_bins + bins[e]),
        )
        times = number(1), number(a + 1 < n), number(a + 2 < n), number(a + 3 < n)
        for d in range(span[0], span[1]):
            total[d] += _blend(effect, rows, times, d)


@_step
def _regressors_in_use(effect: np.ndarray, first_draw: int, last_draw: int) -> np.ndarray:
    """For each type. The table is as wide as the longest list of regressors, and zeros fill out the others."""
    used = np.zeros(len(effect), np.int64)
    for kind, j, k in np.ndindex(effect.shape[:3]):
        for d in range(first_draw, min(first_draw + TELLING_DRAWS, last_draw)):
            if effect[kind, j, k, d] != 0:
                used[kind] = j + 1
    return used


@_step
def _mean_and_variance(probit: np.ndarray, added: np.ndarray, span: tuple) -> tuple[np.float32, np.float32]:
    """Of the sum of two vectors of draws."""
    total, squares, n = float32(0), float32(0), float32(span[1] - span[0])
    for d in range(span[0], span[1]):
        total += probit[d] + added[d]
        squares += (probit[d] + added[d]) * (probit[d] + added[d])
    return total / n, squares / n - (total / n) ** 2


@_step
def _enter_patch(patch: np.ndarray, place: int, thin: np.ndarray, bank: np.ndarray, seed: int, span: tuple) -> None:
    """Fill `patch` with the thinness above which a cell there is thin, and with the log of its factor then."""
    line, start = noise_of(bank, seed, THIN, place)
    size_line, size_start = noise_of(bank, seed, THIN_SIZE, place)
    for d in range(span[0], span[1]):
        patch[0, d] = bank[line, start + d] - thin[0, d]
        patch[1, d] = thin[1, d] + thin[2, d] * bank[size_line, size_start + d]


@numba.njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
@named_by_imports
def generate(
    features: Any,
    square_bin: np.ndarray,
    recipe: Any,
    cell: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    noisy: bool,
    first_draw: int,
    last_draw: int,
    sums: np.ndarray,
    moments: np.ndarray,
) -> None:
    """Add the weighted rates of cells `cell[first[s]:first[s + 1]]` to `sums[s, first_draw:last_draw]`, for every s.

    Without `noisy`, the noise of cells and patches is replaced by its mean. Where `moments` has rows, it gets for each
    cell: its mean rate; the mean and sd of its log rate in an ordinary patch; the share of draws in which it is empty;
    and the probit of its being thin. `features` and `recipe` are a `FeatureArrays` and a `RecipeArrays`, and
    `square_bin` is that of the features, or has no rows.
    """
    level, slope, group_emptiness = recipe.group_level, recipe.group_slope, recipe.group_emptiness
    sd_ratio, thin, bank, settings = recipe.noise_sd_ratio, recipe.thin, recipe.bank, recipe.settings[0]
    seed, patch_shift, half = settings.seed, settings.patch_shift, float32(0.5 * settings.mean_one)
    _, width, n_bins, length = recipe.effect.shape
    n_regressors = _regressors_in_use(recipe.effect, first_draw, last_draw)
    effect, n_lattices = recipe.effect.reshape(-1, length), recipe.field_sd.shape[1]
    bins, first_square, has_emptiness = features.bin, len(features.row) - len(square_bin), len(group_emptiness) > 0
    node_tables = (recipe.node_key, recipe.node_value, recipe.field_sd, bank)
    on_map_fields = (LEVEL, SLOPE, VACANCY if settings.thin_follows_vacancy else NO_FIELD)
    off_map_fields = (OFF_LEVEL, NO_FIELD, OFF_EMPTY)
    span, draws = (uint64(first_draw), uint64(last_draw)), last_draw - first_draw  # unsigned, or loops do not vectorise

    effects = np.zeros(length, effect.dtype)
    # `vacancy` is the probit that groups and fields give.
    vacancy = np.zeros(length, np.float32)
    total, thin_probit = np.zeros(length, np.float32), thin[0]
    mean_factor, thin_factor = np.empty(length, np.float32), np.exp(thin[1] + float32(0.5) * thin[2] * thin[2])
    thin_mean, thin_variance = _mean_and_variance(thin_probit, vacancy, span)
    # Neighbouring cells share nodes, squares and patches, so the last of each are kept, with their places.
    nodes = np.empty((1 + n_lattices * KEPT**2 * ROLES, length), np.float32)
    nodes[ZEROS] = 0
    in_slot, in_square = np.full(n_lattices * KEPT**2, -1, np.int64), np.full(n_lattices, -1, np.int64)
    patch, in_patch = np.empty((2, length), np.float32), -1

    for s in range(len(first) - 1):
        for position in range(first[s], first[s + 1]):
            c = cell[position]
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
                            if in_slot[slot] != place:
                                in_slot[slot] = place
                                _enter_node(nodes, lattice, node_i, node_j, fields, node_tables, seed, span)
            weights = _weights((down + 0.5) / spacing, (across + 0.5) / spacing, 1.0)
            slope_weights = _weights((down + 0.5) / spacing, (across + 0.5) / spacing, index)
            levels = _corners(finest, i, j, 1, 1, LEVEL, has_fields)
            slopes = _corners(finest, i, j, 1, 1, SLOPE, has_fields and fields[SLOPE] != NO_FIELD)

            line, start = noise_of(bank, seed, CELL, (row << 32) + col)
            cell_sd = features.noise_sd[c] if noisy else float32(0)
            variance_row = uint64(recipe.group_rows[group, VARIANCE_ROW])
            for d in range(span[0], span[1]):
                effects[d] = 0
            _add_effects(effects, effect, kind * width * n_bins, n_bins, bins[c, : n_regressors[kind]], span)
            if c >= first_square:
                further = (kind * width + bins.shape[1]) * n_bins
                _add_effects(effects, effect, further, n_bins, square_bin[c - first_square], span)
            step = float32(math.ldexp(1.0, -recipe.group_rows[group, EFFECT_BITS]))

            def log_rate_in(d: int) -> np.float32:
                """Inlined in the loops below, so that its reads from memory overlap with their arithmetic."""
                sd = cell_sd * sd_ratio[variance_row, d]
                own = offset + level[group, d] + index * slope[group, d] + sd * (bank[line, start + d] - half * sd)
                own += step * float32(effects[d])
                return own + _blend(nodes, levels, weights, d) + _blend(nodes, slopes, slope_weights, d)

            thinness, emptiness, share = features.thinness[c], features.emptiness[c], float32(weight[position])
            # A model with people off the map but no vacancy rules out empty patches in the settled groups.
            may_be_empty = has_emptiness and (group_emptiness[group, first_draw] > RULED_OUT or emptiness != 0)
            if may_be_empty:
                vacancies = _corners(finest, i, j, 1, 1, VACANCY, has_fields and fields[VACANCY] != NO_FIELD)
                for d in range(span[0], span[1]):
                    vacancy[d] = group_emptiness[group, d] + _blend(nodes, vacancies, weights, d)

            follows = float32(settings.thin_follows_vacancy and not is_off_map)
            pivot, log_sum, log_squares = log_rate_in(first_draw), float32(0), float32(0)
            rate_sum, n_empty = float32(0), float32(0)
            place = apart + ((row >> patch_shift) << 32) + (col >> patch_shift)
            if noisy and place != in_patch:
                _enter_patch(patch, place, thin, bank, seed, span)
                in_patch = place
            if not noisy:  # in three loops, since one with all of this is not vectorised
                for d in range(span[0], span[1]):
                    chance = _below(thin_probit[d] + thinness + follows * vacancy[d])
                    mean_factor[d] = float32(1) + chance * (thin_factor[d] - float32(1))
                if may_be_empty:
                    for d in range(span[0], span[1]):
                        mean_factor[d] *= _below(-vacancy[d] - emptiness)
                for d in range(span[0], span[1]):
                    total[d] += share * _exp(log_rate_in(d)) * mean_factor[d]
            elif may_be_empty:
                empty_line, empty_start = noise_of(bank, seed, EMPTY, place)
                for d in range(span[0], span[1]):
                    log_rate = log_rate_in(d)
                    is_thin = float32(patch[0, d] < thinness + follows * vacancy[d])
                    is_empty = float32(bank[empty_line, empty_start + d] < vacancy[d] + emptiness)
                    rate = _exp(log_rate + is_thin * patch[1, d]) * (float32(1) - is_empty)
                    log_sum += log_rate - pivot
                    log_squares += (log_rate - pivot) * (log_rate - pivot)
                    n_empty += is_empty
                    rate_sum += rate
                    total[d] += share * rate
            else:
                for d in range(span[0], span[1]):
                    log_rate = log_rate_in(d)
                    rate = _exp(log_rate + float32(patch[0, d] < thinness) * patch[1, d])
                    log_sum += log_rate - pivot
                    log_squares += (log_rate - pivot) * (log_rate - pivot)
                    rate_sum += rate
                    total[d] += share * rate

            if len(moments):
                log_mean, mean, variance = log_sum / draws, thin_mean, thin_variance
                if follows:
                    mean, variance = _mean_and_variance(thin_probit, vacancy, span)
                moments[position, 0] = rate_sum / draws
                moments[position, 1] = pivot + log_mean
                moments[position, 2] = np.sqrt(np.maximum(log_squares / draws - log_mean * log_mean, 0.0))
                moments[position, 3] = n_empty / draws
                moments[position, 4] = (mean + thinness) / np.sqrt(1 + variance)

            if position + 1 == first[s + 1] or (position - first[s]) % FLUSH == FLUSH - 1:
                for d in range(span[0], span[1]):
                    sums[s, d] += total[d]
                    total[d] = 0
