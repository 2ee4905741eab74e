"""Dividing a graph into connected, compact parts of like weight, by cutting it in two again and again."""

import heapq

import numba
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

LEAST, MOST = 2 / 3, 4 / 3  # of the target weight; anything heavier can be cut into parts within this range
GOOD_ENOUGH = 0.02  # a summed squared misfit at which no other direction is tried
# Directions of the cut, in half turns from the longest axis. The earlier give the more compact parts.
TURNS = (0.0, 1.0, 0.25, 1.25, 0.75, 1.75, 0.5, 1.5)


def divide(graph: sparse.csr_array, places: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The part of each node, from 0. Parts weigh about 1. `places` is (nodes, 2), and `graph` is symmetric."""
    part, position = np.empty(len(weight), np.int32), np.full(len(weight), -1, np.int64)
    first, neighbour = graph.indptr.astype(np.int64), graph.indices.astype(np.int32, copy=False)
    waiting, n_parts = _members(np.arange(len(weight)), connected_components(graph, directed=False)[1]), 0
    while waiting:
        nodes = waiting.pop()
        own = weight[nodes]
        if len(nodes) > 1 and own.sum() > MOST:
            pieces = _best_cut(nodes, position, first, neighbour, places[nodes], own)
            if pieces.any():
                waiting += _members(nodes, pieces)
                continue
        part[nodes] = n_parts
        n_parts += 1
    return part


def _members(nodes: np.ndarray, piece: np.ndarray) -> list[np.ndarray]:
    groups = np.split(nodes[np.argsort(piece, kind="stable")], np.cumsum(np.bincount(piece))[:-1])
    return [group for group in reversed(groups) if len(group)]


@numba.njit(cache=True, nogil=True)
def _n_parts(weight: float) -> int:
    return 1 if weight <= MOST else max(2, round(weight))


@numba.njit(cache=True, nogil=True)
def _best_cut(
    nodes: np.ndarray,
    position: np.ndarray,
    first: np.ndarray,
    neighbour: np.ndarray,
    places: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """The piece of each of these connected nodes; all 0 if no cut improves on leaving them whole.

    `position` is scratch space for each node's place in `nodes`, and is -1 for all others.
    """
    for own, node in enumerate(nodes):
        position[node] = own
    x, y, total = places[:, 0] - places[:, 0].mean(), places[:, 1] - places[:, 1].mean(), weight.sum()
    longest_axis = np.arctan2(2 * (x * y).sum(), (x * x).sum() - (y * y).sum()) / 2
    goal = total * (_n_parts(total) // 2) / _n_parts(total)
    best, least_misfit = np.zeros(len(nodes), np.int64), np.log(total) ** 2
    for turn in TURNS:
        along = x * np.cos(longest_axis + turn * np.pi) + y * np.sin(longest_axis + turn * np.pi)
        piece = _flood(nodes, position, first, neighbour, along, weight, goal)
        _number_the_rest(nodes, position, first, neighbour, weight, piece)
        misfit = 0.0
        for held in np.bincount(piece, weight):
            misfit += np.log(max(held, 1e-3) / _n_parts(held)) ** 2
        if misfit < least_misfit:
            best, least_misfit = piece, misfit
        if least_misfit < GOOD_ENOUGH:
            break
    for node in nodes:
        position[node] = -1
    return best


@numba.njit(cache=True, nogil=True)
def _flood(
    nodes: np.ndarray,
    position: np.ndarray,
    first: np.ndarray,
    neighbour: np.ndarray,
    along: np.ndarray,
    weight: np.ndarray,
    goal: float,
) -> np.ndarray:
    """0 for a connected piece that grows from the lowest node `along` an axis until it weighs `goal`; else -1."""
    piece, is_seen, start = np.full(len(nodes), -1), np.zeros(len(nodes), np.bool_), np.argmin(along)
    front, held = [(along[start], start)], 0.0
    is_seen[start] = True
    for taken in range(len(nodes) - 1):
        own = heapq.heappop(front)[1]
        if taken and held + weight[own] / 2 > goal:
            break
        piece[own] = 0
        held += weight[own]
        for edge in range(first[nodes[own]], first[nodes[own] + 1]):
            other = position[neighbour[edge]]
            if other >= 0 and not is_seen[other]:
                is_seen[other] = True
                heapq.heappush(front, (along[other], other))
    return piece


@numba.njit(cache=True, nogil=True)
def _number_the_rest(
    nodes: np.ndarray,
    position: np.ndarray,
    first: np.ndarray,
    neighbour: np.ndarray,
    weight: np.ndarray,
    piece: np.ndarray,
) -> None:
    """Number the connected pieces that the flood has left. Light ones, but for the heaviest, join the flooded piece."""
    held, queue = [0.0], np.empty(len(nodes), np.int64)
    for start in range(len(nodes)):
        if piece[start] >= 0:
            continue
        piece[start], queue[0], done, end, total = len(held), start, 0, 1, 0.0
        while done < end:
            own = queue[done]
            done, total = done + 1, total + weight[own]
            for edge in range(first[nodes[own]], first[nodes[own] + 1]):
                other = position[neighbour[edge]]
                if other >= 0 and piece[other] < 0:
                    piece[other], queue[end] = len(held), other
                    end += 1
        held.append(total)
    number, n_kept, least = np.zeros(len(held), np.int64), 0, min(LEAST, max(held))
    for left in range(1, len(held)):
        if held[left] >= least:
            n_kept += 1
            number[left] = n_kept
    for own in range(len(nodes)):
        piece[own] = number[piece[own]]
