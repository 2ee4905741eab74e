"""Non-response: clusters that were drawn, and were then not reached or were excluded.

The weight of such a cluster is shared among the counted ones of its stratum. That is right if it is like them, and no
survey can show that it is, so the verdict judges how many there are.
"""

import numpy as np
import pandas as pd

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.io.columns import has_column, labels, numbers, text

RESERVE = "reserve"  # the column in which a design numbers its reserves


def as_drawn(rows: pd.DataFrame, survey: SurveyConfig) -> pd.DataFrame:
    """Each row's `id`, `stratum`, `is_reserve`, and unadjusted `weight`, which is its stratum's mean if missing."""
    n = len(rows)
    table = pd.DataFrame(
        {
            "id": text(rows, survey.id),
            "stratum": labels(rows, survey.stratum) if survey.stratum else np.full(n, "all"),
            "weight": numbers(rows, survey.weight, strict=False) if survey.weight else np.ones(n),
            "is_reserve": numbers(rows, RESERVE, strict=False) > 0 if has_column(rows, RESERVE) else False,
        }
    )
    typical = table.groupby("stratum").weight.transform("mean").fillna(table.weight.mean())
    return table.assign(weight=table.weight.fillna(typical))


def response_by_stratum(drawn: pd.DataFrame, is_counted: np.ndarray, survey: SurveyConfig) -> pd.DataFrame:
    """For each stratum: the clusters `drawn` and `counted`, its `share` of all weight, and the weighted `rate`.

    `factor` multiplies the weights of its counted clusters. A reserve stands in for a cluster that was drawn, so it
    takes a share of the stratum's weight, but adds nothing to that weight or to the rate.
    """
    rows = as_drawn(drawn, survey).assign(is_counted=is_counted)
    clusters = rows.sort_values("is_counted", ascending=False).drop_duplicates("id")  # any visit is a response
    weight = clusters.weight
    is_drawn, responded = ~clusters.is_reserve, clusters.is_counted & ~clusters.is_reserve
    parts = {
        "drawn": is_drawn,
        "counted": responded,
        "wanted": weight * is_drawn,
        "responded": weight * responded,
        "held": weight * clusters.is_counted,
    }
    sums = pd.DataFrame(parts).groupby(clusters.stratum).sum().query("drawn > 0")
    # The weight of a stratum in which nothing was counted is shared among all the others.
    factor = sums.wanted / sums.held * sums.wanted.sum() / sums.wanted[sums.held > 0].sum()
    table = sums[["drawn", "counted"]].assign(share=sums.wanted / sums.wanted.sum(), rate=sums.responded / sums.wanted)
    return table.assign(factor=factor.where(sums.held > 0, 0))
