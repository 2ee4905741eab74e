"""Weights for a new round together with the earlier ones.

Where both could have drawn, each alone estimates any total without bias. So does a blend that takes a share of every
place from the earlier rounds and the rest from the new one, whatever those shares are. The best share is the earlier
rounds' part of the place's summed chances. Their chances are known only where they drew, so elsewhere they are
estimated from the exposure. An error in that estimate costs some precision, and adds no bias. Land that only one of the
two could have drawn is taken wholly from that one.
"""

from dataclasses import dataclass
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.io.columns import find_column, has_column, matching
from peoplegrid.survey_design.known import Earlier
from peoplegrid.survey_design.reach import Reach
from peoplegrid.survey_design.units import Land, Units

SAME_PLACE = 0.9  # of their joint area, which an earlier cluster and a unit share if they are one
OUTSIDE = "outside the frame"  # the stratum of earlier clusters that lie in no unit


@dataclass(frozen=True)
class Rounds:
    """The earlier clusters, placed in the new round's frame."""

    earlier: Earlier
    host: np.ndarray  # the unit that each lies in, or -1
    is_unit: np.ndarray  # whether it is that unit
    n_units: int

    @classmethod
    def of(cls, earlier: Earlier, units: np.ndarray) -> Self:
        shapes, host, is_unit = earlier.shapes, np.full(len(earlier.ids), -1), np.zeros(len(earlier.ids), bool)
        cluster, unit = shapely.STRtree(units).query(shapely.point_on_surface(shapes), "intersects")
        host[cluster] = unit
        own, hosts = shapes[host >= 0], units[host[host >= 0]]
        shared = shapely.area(shapely.intersection(own, hosts))
        is_unit[host >= 0] = shared > SAME_PLACE * (shapely.area(own) + shapely.area(hosts) - shared)
        return cls(earlier, host, is_unit, len(units))

    @property
    def was_counted(self) -> np.ndarray:
        """For each unit of the frame."""
        return np.isin(np.arange(self.n_units), self.host[self.is_unit])

    def joined(
        self, frame: gpd.GeoDataFrame, drawn: np.ndarray, units: Units, land: Land, survey: SurveyConfig
    ) -> gpd.GeoDataFrame:
        """The earlier rows and then the new ones. A unit that is drawn again keeps its row, and has both weights."""
        earlier, probability = self.earlier, 1 / frame["weight"].to_numpy()
        visit, first_visit = pd.factorize(earlier.ids)[0], ~pd.Index(earlier.ids).duplicated()
        represented = np.bincount(visit, earlier.weight * earlier.exposure)
        old, new = earlier.weight, 1 / probability
        if represented.any():
            reach = Reach.of(land, Units.of(earlier.areas(land.grid)[first_visit], land), represented, units)
            scaled = earlier.weight * reach.exposure / represented.sum()
            old, new = joined_weights(scaled, self.host, units.exposure, probability, reach.holds)
        old = np.bincount(visit, old)[visit]  # each visit's row holds the weight of its whole cluster
        old += np.where(self.is_unit & np.isin(self.host, drawn), new[self.host], 0)
        fresh = drawn[~self.was_counted[drawn]]

        id_column = find_column(earlier.rows, survey.id) if has_column(earlier.rows, survey.id) else "id"
        replaced = [column for name in ("weight", "stratum", "is_new") for column in matching(earlier.rows, name)]
        stratum = np.where(self.host >= 0, frame["stratum"].to_numpy(object)[self.host], OUTSIDE)
        rows = earlier.rows.drop(columns=replaced).to_crs(frame.crs)
        rows = rows.assign(**{id_column: earlier.ids}, weight=old, stratum=stratum, is_new=False)
        ids = frame["id"].to_numpy(object)[fresh]
        while (is_taken := pd.Index(ids).isin(earlier.ids)).any():  # the same name for another place
            ids = np.where(is_taken, ids + "_new", ids)
        added = frame.iloc[fresh][["stratum", "geometry"]].assign(**{id_column: ids}, weight=new[fresh], is_new=True)
        return pd.concat([rows, added], ignore_index=True)


def joined_weights(
    weight: np.ndarray, host: np.ndarray, frame_exposure: np.ndarray, probability: np.ndarray, is_reached: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The new weight of each earlier cluster, and the weight that each unit of the frame gets if it is drawn.

    `weight` is one over each earlier cluster's chance, and `host` the unit that it lies in, or -1. `probability` is
    each unit's in the new round, and `is_reached` whether the earlier rounds could have drawn there.
    """
    is_inside = host >= 0
    chance = _earlier_chance(weight[is_inside], frame_exposure[host[is_inside]], frame_exposure)
    chance[~is_reached & ~np.isin(np.arange(len(chance)), host)] = 0
    earlier_share = chance / (chance + probability)
    return weight * np.where(is_inside, earlier_share[host], 1), (1 - earlier_share) / probability


def _earlier_chance(weight: np.ndarray, exposure: np.ndarray, frame_exposure: np.ndarray) -> np.ndarray:
    """Each unit's chance in the earlier rounds, as a power of its exposure.

    If they drew nothing on land without exposure, their frame may have left it out. The new round then stands for it.
    """
    is_settled = exposure > 0
    chance = np.full(len(frame_exposure), 0.0 if is_settled.all() else 1 / weight[~is_settled].mean())
    if is_settled.any():
        x, y = np.log(exposure[is_settled]), -np.log(weight[is_settled])
        slope = (x - x.mean()) @ y / max(((x - x.mean()) ** 2).sum(), 1e-9)
        log_exposure = np.log(frame_exposure[frame_exposure > 0]).clip(x.min(), x.max())
        chance[frame_exposure > 0] = np.exp(y.mean() + slope * (log_exposure - x.mean()))
    return chance
