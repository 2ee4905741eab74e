"""Weights for a new round together with the earlier ones.

Where both could have drawn, each alone estimates any total without bias. So does a blend that takes a share of every
place from the earlier rounds and the rest from the new one, whatever those shares are. The best share is the earlier
rounds' part of the place's summed chances. Their chances are known only where they drew, so elsewhere they are
estimated from the exposure. An error in that estimate costs some precision, and adds no bias. Land that only one of the
two could have drawn is taken wholly from that one.

An area that was drawn before and not counted is not drawn again. The new round takes it as certain to be drawn and to
go uncounted, which keeps every place's expected weight at one. The blend is of the weights as they were drawn, since a
run adjusts them for non-response.
"""

from dataclasses import dataclass
from typing import Self

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.io.columns import find_column, has_column, matching
from peoplegrid.io.origins import FAULT, REPAIRED
from peoplegrid.prepare.survey.response import RESERVE
from peoplegrid.survey_design.knowledge import Earlier
from peoplegrid.survey_design.reach import EarlierReach
from peoplegrid.survey_design.units import Land, Units

SAME_PLACE = 0.9  # of their joint area, which an earlier cluster and a unit share if they are one
MOSTLY = 0.5  # of the smaller one's area, which a unit shares with an uncounted cluster if it is not to be drawn
OUTSIDE = "outside the frame"  # the stratum of earlier clusters that lie in no unit


@dataclass(frozen=True)
class Rounds:
    """The earlier clusters, placed in the new round's frame."""

    earlier: Earlier
    host: np.ndarray  # the unit that each lies in, or -1
    row_of: np.ndarray  # for each unit, the earlier row that stands for it, or -1

    @classmethod
    def of(cls, earlier: Earlier, units: np.ndarray) -> Self:
        shapes, tree = earlier.shapes, shapely.STRtree(units)
        host, row_of = np.full(len(shapes), -1), np.full(len(units), -1)
        row, unit = tree.query(shapely.point_on_surface(shapes), "intersects")
        host[row] = unit
        row, unit = tree.query(shapes, "intersects")
        own, theirs = shapely.area(shapes[row]), shapely.area(units[unit])
        shared, is_counted = shapely.area(shapely.intersection(shapes[row], units[unit])), earlier.is_counted[row]
        is_missed = ~is_counted & (shared >= MOSTLY * np.minimum(own, theirs))
        is_same = is_counted & (shared > SAME_PLACE * (own + theirs - shared))
        row_of[unit[is_missed]] = row[is_missed]
        row_of[unit[is_same]] = row[is_same]
        return cls(earlier, host, row_of)

    @property
    def was_counted(self) -> np.ndarray:
        """For each unit of the frame."""
        return (self.row_of >= 0) & self.earlier.is_counted[self.row_of]

    @property
    def was_missed(self) -> np.ndarray:
        """Whether each unit lies where a cluster was not reached, or is excluded."""
        return (self.row_of >= 0) & ~self.was_counted

    def joined(
        self, frame: gpd.GeoDataFrame, drawn: np.ndarray, units: Units, land: Land, survey: SurveyConfig
    ) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
        """The earlier rows and then the new ones; and the row that each unit of the frame has if it is added to them.

        A unit that is drawn again keeps its row, and has both weights. In `frame`, a missed unit has the weight that it
        would have had if it could be drawn.
        """
        earlier, probability = self.earlier, 1 / frame["weight"].to_numpy()
        cluster = pd.factorize(earlier.ids)[0]
        old, new = self._weights(probability, units, land)
        new = np.where(self.was_missed, new * probability, new)
        again = np.append(drawn[self.was_counted[drawn]], np.flatnonzero(self.was_missed))
        gained = np.bincount(cluster[self.row_of[again]], new[again], cluster.max() + 1)[cluster]
        # A reserve's weight adds nothing to its stratum's. One that is now drawn becomes a cluster of this round alone.
        is_reserve = earlier.drawn["is_reserve"].to_numpy()
        weight = gained + np.where(is_reserve & (gained > 0), 0, old)
        reserve = (is_reserve & (gained == 0)).astype(int)

        id_column = find_column(earlier.rows, survey.id) if has_column(earlier.rows, survey.id) else "id"
        columns = {"weight": weight, "stratum": self._strata(frame, survey), RESERVE: reserve, "is_new": False}
        replaced = [column for name in columns for column in matching(earlier.rows, name)]
        rows = earlier.rows.drop(columns=[*replaced, FAULT, REPAIRED], errors="ignore").to_crs(frame.crs)
        rows = rows.astype(dict.fromkeys(rows.select_dtypes(bool), "boolean"))  # empty new rows would make these text
        rows = rows.assign(**{id_column: earlier.ids}, **columns)
        ids = frame["id"].to_numpy(object)
        while (is_taken := pd.Index(ids).isin(earlier.ids)).any():  # the same name for another place
            ids = np.where(is_taken, ids + "_new", ids)
        added = frame[["stratum", RESERVE, "geometry"]].assign(**{id_column: ids}, weight=new, is_new=True)
        return pd.concat([rows, added.iloc[drawn[~self.was_counted[drawn]]]], ignore_index=True), added

    def _weights(self, probability: np.ndarray, units: Units, land: Land) -> tuple[np.ndarray, np.ndarray]:
        """`joined_weights`, once the earlier ones are scaled to the land that they stand for."""
        earlier = self.earlier
        cluster, is_first_visit = pd.factorize(earlier.ids)[0], ~pd.Index(earlier.ids).duplicated()
        old, new = earlier.weight, 1 / probability
        represented = np.bincount(cluster, old * earlier.exposure * ~earlier.drawn["is_reserve"].to_numpy())
        if represented.any():
            reach = EarlierReach.of(land, Units.of(earlier.areas(land.grid)[is_first_visit], land), represented, units)
            scaled = old * reach.exposure / represented.sum()
            old, new = joined_weights(scaled, self.host, units.exposure, probability, reach.holds)
        return np.bincount(cluster, old)[cluster], new  # each visit's row holds the weight of its whole cluster

    def _strata(self, frame: gpd.GeoDataFrame, survey: SurveyConfig) -> np.ndarray:
        """The new round's, but a stratum with non-response is kept, so that its own clusters make up for that."""
        own = self.earlier.drawn["stratum"]
        is_kept = own.isin(own[~self.earlier.is_counted]) & bool(survey.stratum)
        return np.where(is_kept, own, np.where(self.host >= 0, frame["stratum"].to_numpy(object)[self.host], OUTSIDE))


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
