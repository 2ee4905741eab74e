"""The buildings, covariates and true people in one tile of the island.

The truth breaks the model's assumptions on purpose: effects bend, saturate and interact, some drivers are never
observed, noise is not lognormal, some built-up places have no residents, and the map of buildings misses a valley.
"""

from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from peoplegrid.demo.geography import Geography

_HALO = 8  # cells that a village reaches past its centre


@dataclass(frozen=True)
class LandscapeTile:
    land: np.ndarray  # bool (height, width)
    settled: tuple[np.ndarray, ...]  # rows and columns in the tile; the vectors below follow them
    covariates: dict[str, np.ndarray]  # (height, width), or a vector
    buildings: np.ndarray
    is_missed: np.ndarray  # bool: the layers that describe buildings show nothing here
    type: np.ndarray  # 1 hamlet, 2 village, 3 town
    ward: np.ndarray
    youth: np.ndarray  # 0 to 1: how wide the base of the age pyramid is
    people: np.ndarray


class Landscape:
    def __init__(self, geography: Geography, seed: int) -> None:
        self.geography, self.seed = geography, seed
        self.inland = geography.coast.buffer(-2)
        self.roads, self.wards = shapely.STRtree(geography.roads), shapely.STRtree(geography.wards.geometry)
        self.roadside = KDTree(shapely.get_coordinates(shapely.segmentize(geography.roads, 3)))
        provinces = geography.wards.province.factorize()[0]
        self.province_effects = np.random.default_rng([seed, 1]).uniform(-1, 1, (provinces.max() + 1, 2))[provinces]

    def tile(self, row: int, col: int, height: int, width: int, names: tuple[str, ...]) -> LandscapeTile:
        rng = np.random.default_rng([self.seed, 2, row, col])
        rows, cols = np.arange(row, row + height), np.arange(col, col + width)
        box = shapely.box(col, row, col + width, row + height)

        def burn(shapes: list, all_touched: bool = False) -> np.ndarray:
            out = np.zeros((height, width), np.int32)
            if shapes:
                rasterize(shapes, out=out, transform=Affine.translation(col, row), all_touched=all_touched)
            return out

        def field(key: int, *spacings: int) -> np.ndarray:
            return self._field(key, spacings, rows, cols)

        land = burn([self.geography.coast], all_touched=True) > 0
        on_road = burn(list(self.geography.roads[self.roads.query(box)]), all_touched=True).astype(np.float32)
        road_distance, relief, texture = self._road_distance(rows, cols), field(1, 160, 64, 24), field(2, 12, 5, 2)
        urban = self._towns(rows, cols) * np.exp(0.3 * texture + 0.7 * np.exp(-road_distance / 4) - 0.3)
        rural = (self._villages(rows, cols) + 0.024 * on_road) * np.exp(0.45 * texture - 0.6 * relief)
        built = 26 * np.tanh(urban**2 / 1.2) + 16 * np.tanh(6 * rural)
        chance = 1.15 * built**2 / (built**2 + 9) + 0.003 * np.exp(-relief)
        settled = np.nonzero((rng.random(built.shape, np.float32) < chance) & (burn([self.inland]) > 0))
        count = len(settled[0])
        shapes = self.geography.wards.geometry
        ward = burn([(shapes[index], index) for index in self.wards.query(box)])[settled]
        kind = np.select([urban[settled] > 0.45, rural[settled] > 0.06], [3, 2], 1)

        lights = np.log1p(30 * urban + 4 * rural) + 0.15 * field(3, 16, 4)
        industry = (field(4, 7, 3)[settled] > 1.7) & (kind == 3)
        storeys = np.log1p(urban[settled] ** 2 / 6) + 0.15 * rng.standard_normal(count)
        footprint = 3.6 + 0.25 * field(5, 20, 4)[settled] + 0.2 * storeys + industry + 0.2 * rng.standard_normal(count)
        log_density = (
            np.array([0, 1.15, 1.3, 1.05])[kind]
            + 0.3 * np.tanh(lights[settled] - 3)
            + 0.3 * storeys
            + 0.5 * np.exp(-((footprint - 3.9) ** 2) / 0.3)
            - 0.12 * np.maximum(relief[settled], 0) * (kind < 3)
            - 0.1 * np.tanh(road_distance[settled] / 20)
            + 0.15 * self.province_effects[ward, 0]
            + 0.13 * field(6, 90, 30, 6)[settled]
        )
        buildings = 1 + rng.poisson(built[settled] * rng.gamma(5, 1 / 5, count))
        lived_in = rng.random(count) > np.where(industry, 0.8, 0.12 / buildings)
        people = rng.poisson(lived_in * buildings * np.exp(log_density) * rng.gamma(6, 1 / 6, count))
        youth = 0.75 - 0.14 * kind + 0.17 * self.province_effects[ward, 1] + 0.06 * field(7, 120, 30)[settled]

        # The estate has a random stream of its own, so that the rest of the island does not depend on it.
        in_estate = burn([self.geography.estate])[settled] > 0
        people[in_estate] = np.random.default_rng([self.seed, 3, row, col]).binomial(people[in_estate], 0.01)
        footprint[in_estate & ~industry] += 1
        is_missed = (burn([self.geography.valley])[settled] > 0) & (kind < 3)

        observed = {
            "night_lights": lambda: lights,
            "building_size": lambda: footprint,
            "road_distance": lambda: np.log1p(road_distance / 10),
            "elevation": lambda: 300 * np.exp(0.6 * relief),
            "metal_roofs": lambda: np.tanh(lights[settled] / 3) + 0.2 * rng.standard_normal(count),
            "greenness": lambda: field(8, 60, 8) - 0.5 * lights,
            "building_spacing": lambda: 100 / np.sqrt(buildings) * rng.lognormal(0, 0.2, count),
            "rainfall": lambda: 1200 + 250 * field(9, 400, 100),
            "building_height": lambda: 3 * np.exp(storeys + 0.3 * rng.standard_normal(count)),
            "tree_cover": lambda: 1 / (1 + np.exp(-relief - field(10, 30, 6))),
        }
        covariates = {name: observed[name]() for name in names}
        return LandscapeTile(land, settled, covariates, buildings, is_missed, kind, ward, np.clip(youth, 0, 1), people)

    def _field(self, key: int, spacings: tuple[int, ...], rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Smooth noise with a variance near one. A node's value is a hash of its place, so tiles have no seams."""
        total = np.zeros((len(rows), len(cols)), np.float32)
        for spacing in spacings:
            down, across = (_nodes(cells, spacing).astype(np.uint64) for cells in (rows, cols))
            bits = (
                (down[:, None] << 20)
                + across
                + np.random.SeedSequence([self.seed, key, spacing]).generate_state(1, np.uint64)
            )
            for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xD6E8FEB86659FD93):
                bits = (bits ^ (bits >> 32)) * np.uint64(multiplier)
            total += _between((bits >> 40).astype(np.float32) / 2**24 - 0.5, spacing, rows, cols)
        return total * (5.2 / len(spacings) ** 0.5)

    def _road_distance(self, rows: np.ndarray, cols: np.ndarray, spacing: int = 4) -> np.ndarray:
        nodes = np.stack(np.meshgrid(_nodes(cols, spacing), _nodes(rows, spacing)), axis=-1) * spacing
        return _between(self.roadside.query(nodes)[0].astype(np.float32), spacing, rows, cols)

    def _towns(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        total = np.zeros((len(rows), len(cols)), np.float32)
        for x, y, radius in self.geography.towns:
            down = slice(*np.searchsorted(rows, [y - 8 * radius, y + 8 * radius]))
            across = slice(*np.searchsorted(cols, [x - 8 * radius, x + 8 * radius]))
            distance = np.hypot(rows[down, None] - y, cols[across] - x)
            total[down, across] += (2 + np.sqrt(min(radius, 16))) * 0.8 * np.exp(-distance / radius)
        return total

    def _villages(self, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        x, y, weight = self.geography.villages.T
        edges = [np.arange(cells[0] - _HALO, cells[-1] + _HALO + 2) for cells in (rows, cols)]
        near = (edges[0][0] <= y) & (y < edges[0][-1]) & (edges[1][0] <= x) & (x < edges[1][-1])
        centres = np.histogram2d(y[near], x[near], edges, weights=weight[near])[0].astype(np.float32)
        return gaussian_filter(centres, 1.2, radius=_HALO // 2)[_HALO:-_HALO, _HALO:-_HALO]


def _nodes(cells: np.ndarray, spacing: int) -> np.ndarray:
    return np.arange(cells[0] // spacing, cells[-1] // spacing + 2)


def _between(values: np.ndarray, spacing: int, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Interpolate values at `_nodes` to cells."""
    left, part = cols // spacing - cols[0] // spacing, (cols % spacing / spacing).astype(np.float32)
    values = values.take(left, axis=1) * (1 - part) + values.take(left + 1, axis=1) * part
    above, part = rows // spacing - rows[0] // spacing, (rows % spacing / spacing).astype(np.float32)[:, None]
    return values[above] * (1 - part) + values[above + 1] * part
