"""The zones that a design is for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from scipy import sparse

from peoplegrid.config import Config
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import some
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.geo.grid import Grid
from peoplegrid.io.columns import label_key
from peoplegrid.query.features import as_features
from peoplegrid.query.ids import id_columns
from peoplegrid.query.inputs import open_features
from peoplegrid.query.options import Zoning
from peoplegrid.query.zones import make_zones, whole_grid
from peoplegrid.survey_design.knowledge import Knowledge
from peoplegrid.survey_design.options import DesignOptions
from peoplegrid.survey_design.units import Units


@dataclass(frozen=True)
class Targets:
    ids: np.ndarray
    is_aimed: np.ndarray
    members: sparse.csr_array  # see `members_of`
    mean: np.ndarray  # expected people
    width: np.ndarray | None  # of the 95% interval, if there is a map
    noise: np.ndarray  # the variance of log people that no survey removes: that of the zone's own cells and patches

    @classmethod
    def read(cls, asked: DesignOptions, config: Config, known: Knowledge, units: Units) -> Self:
        """Those asked for, or else the config's first zones, or else the whole map."""
        grid = known.land.grid
        if asked.zones is not None:
            features, id = open_features("zones", asked.zones), asked.zone_id
        elif source := next(iter(config.zones.values()), None):
            features, id = as_features(source, source.id), source.id
        else:
            features, id = as_features(whole_grid(grid)), None
        zones = make_zones(features, grid, Zoning(id=id))
        keys, aim = [label_key(name) for name in zones.ids], id_columns(asked.aim)
        if unknown := [name for name in aim if label_key(name) not in keys]:
            raise InputError(
                f"`aim` names {some(unknown)}, and the zones are {some(zones.ids)}. Check `zones` and `zone_id`."
            )
        is_aimed, members = np.isin(keys, [label_key(name) for name in aim]), members_of(zones.areas, units, grid)
        if (is_empty := is_aimed & (members @ units.people == 0)).any():
            raise InputError(
                f"No inhabited unit of the frame lies in {some(zones.ids[is_empty])}. Aim at larger zones."
            )
        if not known.results:
            mean = members @ units.people
            noise = members @ (units.people**2 * np.expm1(units.noise)) / np.where(mean > 0, mean, 1) ** 2
            return cls(zones.ids, is_aimed, members, mean, None, noise)
        table = known.results.summarise(zones)
        store, width = known.results.store, (table["q975"] - table["q025"]).to_numpy()
        noise = zone_noise(store.cells, store.recipe, store.select(zones.areas))
        return cls(zones.ids, is_aimed, members, table["mean"].to_numpy(), width, noise)

    @property
    def doubt(self) -> np.ndarray:
        """About each zone's people, up to a factor."""
        return self.mean if self.width is None else np.maximum(self.width, 1)

    def aimed_zone(self) -> np.ndarray:
        """The zone that is aimed at and holds each unit, or -1."""
        zone, unit = self.members.nonzero()
        found = np.full(self.members.shape[1], -1)
        found[unit[self.is_aimed[zone]]] = zone[self.is_aimed[zone]]
        return found


def zone_noise(features: Features, recipe: Recipe, zones: Selection) -> np.ndarray:
    """The squared coefficient of variation that the noise of cells and patches gives each zone's people."""
    noisy, smooth = (draw_sums(features, recipe, zones, noisy=flag) for flag in (True, False))
    return np.asarray((noisy / np.where(smooth > 0, smooth, 1)).var(axis=1))


def members_of(zones: np.ndarray, units: Units, grid: Grid) -> sparse.csr_array:
    """(zones, units), with a one where the point that stands for a unit lies in a zone."""
    points = shapely.points(*grid.centre(units.row - 0.5, units.col - 0.5))
    zone, unit = shapely.STRtree(points).query(zones, "intersects")
    return sparse.csr_array((np.ones(len(zone)), (zone, unit)), shape=(len(zones), len(units)))
