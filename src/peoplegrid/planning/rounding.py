"""Whole numbers that add up across subtotals, groups and classes (controlled rounding).

The total is rounded first, and each sum is then shared among its parts. Rows form a forest: `parent` is the row of the
subtotal that each belongs to, or -1. A subtotal comes after its parts.
"""

import numpy as np
import pandas as pd


def whole_numbers(mean: np.ndarray, parent: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Round (zones, classes, groups) means, of which the subtotals' are not used.

    `members` is a (groups, parts) mask of the disjoint parts, such as age bands, that make up each group.
    """
    from scipy.optimize import nnls  # other queries start faster without SciPy

    # An atom is the parts that belong to the same groups. Every group is a sum of atoms, so those are what is rounded.
    # Where the groups' means leave the atoms' open, any solution serves.
    members = np.unique(members[:, members.any(axis=0)], axis=1)
    n_zones, n_classes, n_groups = mean.shape
    atoms = np.array([nnls(members.astype(float), row)[0] for row in mean.reshape(-1, n_groups)])
    atoms[atoms < 1e-9 * atoms.sum(axis=1, keepdims=True)] = 0
    class_parent = np.where(parent[:, None] < 0, -1, parent[:, None] * n_classes + np.arange(n_classes)).ravel()
    atoms, whole = summed(atoms, class_parent), np.zeros(atoms.shape)
    largest_first = members[np.argsort(-members.sum(axis=1), kind="stable")]

    def share_out(own: np.ndarray, total: np.ndarray) -> None:
        """Divide the total of some atoms between the largest group that has only some of them, and the rest."""
        inside = next((own & group for group in largest_first if 0 < (own & group).sum() < own.sum()), None)
        if inside is None:
            whole[:, own] = total[:, None]
            return
        halves = inside, own & ~inside
        divided = _split(np.column_stack([atoms[:, half].sum(axis=1) for half in halves]), total, class_parent)
        for half, part in zip(halves, divided.T, strict=True):
            share_out(half, part)

    left = np.ones(members.shape[1], bool)
    for group in largest_first:
        if (own := group & left).any():
            by_class = atoms[:, own].sum(axis=1).reshape(n_zones, n_classes)
            share_out(own, _split(by_class, _round(by_class.sum(axis=1), parent), parent).ravel())
            left &= ~own
    return np.asarray(whole @ members.T).reshape(mean.shape)


def summed(values: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """With each subtotal as the sum of its parts."""
    values = values.copy()
    for row, parts in _families(parent):
        if row >= 0:
            values[row] = values[parts].sum(axis=0)
    return values


def _families(parent: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each subtotal with its parts, from the smallest up. The rows without a parent come last, under -1."""
    parts = pd.Series(parent).groupby(parent).indices
    return [(int(row), parts[row]) for row in sorted(parts, key=lambda row: (row < 0, row))]


def _round(values: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Every row is rounded up or down, and every subtotal is the sum of its parts."""
    whole = np.zeros(len(values))
    for row, parts in reversed(_families(parent)):
        total = whole[row] if row >= 0 else np.rint(values[parts].sum())
        whole[parts] = _apportion(values[None, parts], np.array([total]))[0]
    return whole


def _split(values: np.ndarray, totals: np.ndarray, parent: np.ndarray) -> np.ndarray:
    """Round (rows, columns) so that each row adds up to its total, and each column to its subtotals."""
    whole = _apportion(values, totals)
    for row, parts in reversed(_families(parent)):
        if row >= 0:
            whole[parts] = _meet_columns(whole[parts], values[parts], whole[row])
        else:
            columns = _apportion(values[parts].sum(axis=0, keepdims=True), totals[parts].sum(keepdims=True))[0]
            whole[parts] = _meet_columns(whole[parts], values[parts], columns)
    return summed(whole, parent)


def _apportion(values: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Round each row to its total, by the method of largest remainders. A zero stays one, unless all are."""
    whole, may_grow = np.floor(values), (values > 0) | ~values.any(axis=1, keepdims=True)
    while (lacking := (totals - whole.sum(axis=1))[:, None]).any():
        step = np.sign(lacking)
        is_open = np.where(step > 0, may_grow, whole > 0)
        order = np.argsort(np.where(is_open, step * (whole - values), np.inf), axis=1, kind="stable")
        whole += step * (is_open & (np.argsort(order, axis=1) < np.abs(lacking)))
    return whole


def _meet_columns(whole: np.ndarray, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Move people between the columns of a row, where that costs the least squared error, until the sums are met.

    Nobody is moved into a column where the row has no people. A sum that could only be met that way is left unmet.
    """
    surplus = whole.sum(axis=0) - columns
    while (surplus > 0).any():
        giver, takers = surplus.argmax(), np.flatnonzero(surplus < 0)
        error = whole - values
        is_open = (whole[:, [giver]] > 0) & (values[:, takers] > 0)
        if not is_open.any():
            surplus[giver] = 0
            continue
        cost = np.where(is_open, error[:, takers] - error[:, [giver]], np.inf)
        row, taker = np.unravel_index(cost.argmin(), cost.shape)
        for column, change in ((giver, -1), (takers[taker], 1)):
            whole[row, column] += change
            surplus[column] += change
    return whole
