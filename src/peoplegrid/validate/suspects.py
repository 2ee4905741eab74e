"""Each cluster beside what the others predict for it, so that a modeller can find the counts to look at again."""

import geopandas as gpd
import numpy as np
import pandas as pd

from peoplegrid.model.weights import survey_weights
from peoplegrid.prepare.prepared import Prepared

LIKELY = 0.25  # the probability of a slip from which a count is suspect: a second look costs less than a missed error
FAR_ABOVE = 3  # times the prediction, or times the survey's median count


def cluster_table(prepared: Prepared, people: np.ndarray, slip: np.ndarray) -> gpd.GeoDataFrame:
    """`people` is the held-out draws of each count, and `slip` the fit's probability that it is a gross error."""
    clusters, n_draws = prepared.survey.clusters, people.shape[1]
    count, exposure = clusters["count"].to_numpy(), clusters["exposure"].to_numpy()
    predicted, weight = people.mean(axis=1), survey_weights(clusters)
    as_high, as_low = (people >= count[:, None]).sum(axis=1), (people <= count[:, None]).sum(axis=1)
    # A tower or a slum is far above its prediction too, but its count is an ordinary one and seldom ends in zero.
    is_odd = (count % 10 == 0) | (count > FAR_ABOVE * np.median(count))
    is_far_above = (as_high == 0) & (count > FAR_ABOVE * predicted) & (exposure > 0)
    table = pd.DataFrame(
        {
            "id": clusters["id"],
            "observed": count,
            "predicted": predicted,
            "exposure": exposure,
            "density": count / np.where(exposure > 0, exposure, np.nan),
            "tail_probability": (np.minimum(as_high, as_low) + 1) / (n_draws + 1),
            "slip_probability": slip,
            # A total is calibrated to the weighted counts, so it moves by about this share if the count is right.
            "influence": weight * (count - predicted) / (weight @ count),
            "suspect": (slip > LIKELY) | (is_far_above & is_odd),
        }
    )
    centres = gpd.points_from_xy(clusters.x, clusters.y, crs=prepared.grid.crs if prepared.grid else None)
    centres[clusters.x.isna().to_numpy()] = None
    return gpd.GeoDataFrame(table, geometry=centres)
