"""The island's census areas, their people by age and sex, their households, and a simple random sample of them."""

import numpy as np
import pandas as pd

from peoplegrid.demo.landscape import LandscapeTile

AGES = np.array([0, 1, *range(5, 81, 5)])
BANDS = [f"{sex}{age}" for sex in "fm" for age in AGES]
UNDER5 = np.tile(AGES < 5, 2)
SIDES = (8, 4, 2)  # an area is a square of cells, quartered while it holds more than MOST_BUILDINGS
MOST_BUILDINGS = 100


def pyramids(youth: np.ndarray, kind: np.ndarray) -> np.ndarray:
    """The share of each band, (places, bands). Towns draw young men, and one cohort is small everywhere."""
    width = np.diff(AGES, append=90)
    age = AGES + width / 2
    survive = np.exp(-((age / np.array([[78.0], [73.0]])) ** 5)) * width * np.where(AGES == 40, 0.8, 1)  # (sexes, ages)
    moved = np.array([[0.1], [0.25]]) * np.exp(-(((age - 27) / 10) ** 2))
    shares = survive * np.exp((kind[:, None, None] - 2) * moved - (0.008 + 0.035 * youth[:, None, None]) * age)
    shares = shares.reshape(len(youth), len(BANDS))
    return shares / shares.sum(axis=1, keepdims=True)


def draw_under5(tile: LandscapeTile, rng: np.random.Generator) -> np.ndarray:
    """The true children under five in each settled cell."""
    steps = np.linspace(0, 1, 101)
    table = np.array([pyramids(steps, np.full(len(steps), kind))[:, UNDER5].sum(axis=1) for kind in range(4)])
    return rng.binomial(tile.people, table[tile.type, np.rint(100 * tile.youth).astype(int)])


def census_areas(tile: LandscapeTile, under5: np.ndarray, row: int, col: int, rng: np.random.Generator) -> pd.DataFrame:
    """Every area of a tile that has a building. Those with the lowest `lot` form a simple random sample."""
    cells = pd.DataFrame({"population": tile.people, "under5": under5, "youth": tile.youth, "type": tile.type})
    rows, cols = tile.settled[0] + row, tile.settled[1] + col
    side = np.full(len(cells), SIDES[0])
    for larger in SIDES[:-1]:
        square = np.unique((rows // larger << 32) + cols // larger, return_inverse=True)[1]
        side[np.bincount(square, tile.buildings)[square] > MOST_BUILDINGS] = larger // 2
    areas = cells.assign(row=rows // side * side, col=cols // side * side, side=side).groupby(["row", "col", "side"])
    table = areas.agg({"population": "sum", "under5": "sum", "youth": "mean", "type": "mean"}).reset_index()
    return table.assign(lot=rng.random(len(table)))


def count_bands(clusters: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Each cluster's people by band. Households make neighbours alike, so counts vary more than a multinomial's."""
    odds = rng.gamma(1500 * pyramids(clusters.youth.to_numpy(), clusters.type.to_numpy()))
    counts = np.zeros(odds.shape, np.int32)
    for bands, people in ((UNDER5, clusters.under5), (~UNDER5, clusters.population - clusters.under5)):
        counts[:, bands] = rng.multinomial(people, odds[:, bands] / odds[:, bands].sum(axis=1, keepdims=True))
    return pd.DataFrame(counts, columns=BANDS, index=clusters.index)


def count_households(clusters: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Each cluster's households. They are larger where people are young, and so smaller in towns."""
    people, size = clusters.population.to_numpy(), 3 + 4 * clusters.youth.to_numpy()
    return np.maximum(rng.binomial(people, 1 / size), people > 0)
