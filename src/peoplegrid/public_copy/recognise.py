"""Whether outlines that an export would publish are those of the survey's clusters.

The survey may give a cluster as a point, off the centre of its area or with no place at all, so an outline is
recognised by what it holds, by its id or by its count.
"""

import numpy as np
import pandas as pd
import shapely
from pandas.api.typing import SeriesGroupBy
from scipy import sparse

from peoplegrid.geo.coverage import cover
from peoplegrid.geo.windows import under
from peoplegrid.io.columns import label_key
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.report.sites import FEWEST

LARGER = 2  # an outline with up to this many times the exposure or people of its clusters stands for them
LARGER_WITH_ID = 10  # the same, for one that also has a cluster's id
PEERS = 4  # zones up to this many times the size of a typical recognised one could be taken for it
OVERSAMPLED = 3  # times the survey's sampling fraction, which a stratum of a frame may have
BY_CHANCE = 2  # zones of a partition, such as tiny wards, that may happen to be little more than a cluster
NEARLY_ALL = 0.9
LARGEST_CLUSTER = 2000  # people in a typical one


class Outlines:
    """Shapes in the grid's CRS, set against the survey of a run that has a map."""

    def __init__(self, prepared: Prepared, shapes: np.ndarray) -> None:
        grid, cells, pieces = prepared.grid, prepared.cells, prepared.survey.pieces
        assert grid is not None and cells is not None
        self.shapes, self.clusters = shapes, prepared.survey.clusters
        keys = cells.row.astype(np.int64) * grid.width + cells.col
        order = np.argsort(keys)
        keys, self.cell_exposure, runs = keys[order], cells.exposure[order].astype(float), cover(grid, shapes)
        run, cell = under(runs, keys, grid.width)
        self.share = sparse.csr_array((runs.share[run], (runs.owner[run], cell)), (len(shapes), len(keys)))
        self.exposure = self.share @ self.cell_exposure

        piece_keys = pieces.row.astype(np.int64) * grid.width + pieces.col
        piece_cell = np.minimum(np.searchsorted(keys, piece_keys), len(keys) - 1)
        on_map = np.flatnonzero(keys[piece_cell] == piece_keys)
        common = self.share[:, piece_cell[on_map]].tocoo()
        piece = on_map[common.col]
        overlap = np.minimum(common.data, pieces.share[piece]) * pieces.exposure[piece]
        overlaps = pd.DataFrame({"shape": common.row, "cluster": pieces.cluster[piece], "overlap": overlap})
        overlaps = overlaps.groupby(["shape", "cluster"], as_index=False).sum()
        mostly = overlaps[overlaps.overlap > self.clusters.exposure.to_numpy()[overlaps.cluster] / 2]

        placed = self.clusters[["x", "y"]].notna().all(axis=1).to_numpy()
        centres = shapely.STRtree(np.where(placed, shapely.points(self.clusters[["x", "y"]].to_numpy(float)), None))
        area = np.nan_to_num(shapely.area(shapes))
        inside = centres.query(shapes, "dwithin", np.where(area > 0, 0, grid.cell_width))
        near = centres.query(shapes, "dwithin", np.maximum(np.sqrt(area), 2 * grid.cell_width))
        # Pairs of a shape and a cluster: it holds the centre or most of the exposure; it is within its own width.
        self.held = pd.concat([_pairs(inside), mostly[["shape", "cluster"]]]).drop_duplicates()
        self.near = pd.concat([_pairs(near), self.held]).drop_duplicates()

    def counted_clusters(self, counts: np.ndarray) -> np.ndarray:
        """Which areas with these known totals are a cluster, or a few clusters together."""
        counted, exposure = (self.clusters[name].to_numpy(float) for name in ("count", "exposure"))
        shape, cluster = self.held.to_numpy().T
        n_held, people, settled = (
            np.bincount(shape, values, len(counts)) for values in (None, counted[cluster], exposure[cluster])
        )
        found = ((people > 0) & (counts <= LARGER * people)) | (self.exposure <= LARGER * settled)
        found &= (n_held > 0) & (n_held < FEWEST)
        shape, cluster = self.near.to_numpy().T
        found[shape[(counted[cluster] > 0) & (np.rint(counts[shape]) == counted[cluster])]] = True
        if _share_counts(np.rint(counts), counted):
            found |= np.isin(np.rint(counts), counted)
        return np.asarray(found)

    def single_out_clusters(self, ids: pd.Series) -> bool:
        """Whether being one of these zones marks a place as surveyed. A frame of all enumeration areas does not."""
        expected = len(self.clusters) * self.exposure / self.cell_exposure.sum()  # clusters in each zone, by chance
        is_small = expected < 0.5
        holds = np.isin(np.flatnonzero(is_small), self.held["shape"])
        if len(holds) > BY_CHANCE and holds.mean() >= NEARLY_ALL:
            return True  # such as the surveyed villages, however much larger than their clusters
        named = self._named(ids)
        matches = pd.concat([self.held[self._ratio(self.held) <= LARGER], named])
        if matches.empty:
            return False
        is_peer = self.exposure <= PEERS * np.median(self.exposure[matches["shape"]])
        is_frame = self._covered(self.exposure <= self.exposure[matches["shape"]].max()) >= NEARLY_ALL
        matches = matches[is_peer[matches["shape"]]]
        found, covered = min(matches.nunique()), self._covered(is_peer)
        allowed = BY_CHANCE if named.empty and self._is_partition(matches["shape"].to_numpy()) else 0
        too_many = found > OVERSAMPLED * len(self.clusters) * covered
        too_few_others = found > is_peer.sum() / 2 and not is_frame
        return bool(found > allowed and (too_many or too_few_others))

    def are_a_sample(self, counts: np.ndarray) -> bool:
        """Whether counted areas are small, scattered and a minor part of the map, as clusters are."""
        if np.median(counts) > LARGEST_CLUSTER or self._covered(np.ones(len(counts), bool)) > 0.5:
            return False
        one, other = shapely.STRtree(self.shapes).query(self.shapes, "intersects")
        return bool(np.median(np.bincount(one[one != other], minlength=len(counts))) <= 2)  # a tiling gives about 6

    def _named(self, ids: pd.Series) -> pd.DataFrame:
        """Pairs with the same id. Two files may both number their rows, so a number needs more evidence."""
        own, theirs = (
            pd.DataFrame({"id": [label_key(str(name)) for name in names]}).reset_index(names=column)
            for names, column in ((ids, "shape"), (self.clusters["id"], "cluster"))
        )
        pairs = own.merge(theirs)
        is_near = pairs.merge(self.near, how="left", indicator=True)["_merge"].to_numpy() == "both"
        is_placed = self.clusters.x.notna().to_numpy()[pairs.cluster]
        is_telling = is_near | ~is_placed | ~pairs.id.str.isdigit().to_numpy(bool)
        return pairs.loc[is_telling & (self._ratio(pairs) <= LARGER_WITH_ID), ["shape", "cluster"]]

    def _ratio(self, pairs: pd.DataFrame) -> np.ndarray:
        """The shape's exposure over the cluster's; 0 if the shape has none."""
        own, theirs = self.exposure[pairs["shape"]], self.clusters.exposure.to_numpy()[pairs.cluster]
        return np.asarray(own / np.maximum(theirs, 1e-30))

    def _covered(self, chosen: np.ndarray) -> float:
        """The share of the map in the chosen shapes: by settled cells or by exposure, whichever is more."""
        share = np.minimum(chosen.astype(float) @ self.share, 1)
        return float(max(share.mean(), np.average(share, weights=self.cell_exposure)))

    def _is_partition(self, matched: np.ndarray) -> bool:
        """Whether the shapes cover the map, and the matched ones do not lie on top of others."""
        depth = self.share.sum(axis=0)
        overlapped = (depth[self.share[matched].indices] > 1.1).any()
        return not overlapped and self._covered(np.ones(len(self.shapes), bool)) >= NEARLY_ALL


def _pairs(indices: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(indices.T, columns=["shape", "cluster"])


def _share_counts(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Whether two lists have more counts in common than they do once one is shifted by a person, beyond chance."""

    def common(shift: int) -> float:
        tallies = [pd.Series(counts).value_counts() for counts in (ours[ours > 0] + shift, theirs[theirs > 0])]
        return float(pd.concat(tallies, axis=1, join="inner").min(axis=1).sum())

    # Shifts by tens as well, since counts that were rounded agree more often.
    chance = max(common(shift) for shift in (-100, -10, -1, 1, 10, 100))
    return bool(common(0) > chance + 3 * np.sqrt(chance) + 3)


def regions_that_are_clusters(prepared: Prepared) -> list[str]:
    """The smallest regions whose exposure is nearly all one cluster's. Their level is that cluster's own."""
    assert prepared.cells is not None
    shares = _shares_of_clusters(prepared, prepared.cells.region, prepared.survey.pieces.region, NEARLY_ALL).max()
    return ["/".join(prepared.labels.regions[code]) for code in shares.index[shares >= NEARLY_ALL]]


def classes_that_are_clusters(prepared: Prepared, effect: str) -> list[str]:
    """The classes of a mapped effect that stand for one cluster, or for several, since a class may be in many pieces.

    A cell has one class, so a class that was drawn from a cluster's outline holds only most of that cluster.
    """
    cells, pieces, names = prepared.cells, prepared.survey.pieces, prepared.labels.effects
    assert cells is not None and cells.classes is not None and pieces.classes is not None
    column = list(names).index(effect)
    by_class = _shares_of_clusters(prepared, cells.classes[:, column], pieces.classes[:, column], 1 / 2)
    fraction = prepared.survey.clusters.exposure.sum() / cells.exposure.sum(dtype=float)
    shares = by_class.sum() if fraction < 1 / 2 else by_class.max()
    is_found = shares > np.clip(OVERSAMPLED * fraction, 1 / LARGER, NEARLY_ALL)
    # Outlines of the clusters alone grow into classes that cover the map, as gaps take the nearest class.
    is_alone = by_class.size() == 1
    if is_alone.sum() > BY_CHANCE and is_alone.sum() >= NEARLY_ALL * len(names[effect]):
        is_found |= is_alone
    return [names[effect][code] for code in shares.index[is_found]]


def _shares_of_clusters(prepared: Prepared, of_cells: np.ndarray, of_pieces: np.ndarray, part: float) -> SeriesGroupBy:
    """By code: the share of its exposure on the map that is in each cluster which has that code in over this part."""
    cells, pieces = prepared.cells, prepared.survey.pieces
    assert cells is not None
    surveyed = pd.Series(pieces.exposure * pieces.share).groupby([of_pieces, pieces.cluster]).sum()
    code, cluster = (surveyed.index.get_level_values(level).to_numpy() for level in (0, 1))
    whole = np.bincount(of_cells, cells.exposure, int(code.max()) + 1)[code]
    is_within = (whole > 0) & (surveyed > part * prepared.survey.clusters.exposure.to_numpy()[cluster])
    return (surveyed / whole)[is_within].groupby(level=0)
