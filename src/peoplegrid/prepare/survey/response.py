"""Non-response: clusters that were drawn, and were then not reached or were excluded.

The weights of a stratum's counted clusters are divided by its response rate. That is right if the missed clusters are
like them, and no survey can show that they are, so the verdict judges how many there are.

The rate counts clusters, and not their weights. Where areas are drawn by size, each stands for about as many people,
but an empty one has a huge weight, which would pass to the populous ones.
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
    """For each stratum: the clusters `drawn` and `counted`, their ratio `rate`, and its `share` of all weight.

    `factor` multiplies the weights of its counted clusters. Each of the `reserves` that were counted stands in for a
    cluster that was drawn, so it lowers the factor, but adds nothing to the rate.
    """
    rows = as_drawn(drawn, survey).assign(is_counted=is_counted)
    clusters = rows.sort_values("is_counted", ascending=False).drop_duplicates("id")  # any visit is a response
    is_drawn = ~clusters.is_reserve
    parts = {
        "drawn": is_drawn,
        "counted": clusters.is_counted & is_drawn,
        "fitted": clusters.is_counted,
        "weight": clusters.weight * is_drawn,
    }
    sums = pd.DataFrame(parts).groupby(clusters.stratum).sum().query("drawn > 0")
    share = sums.weight / sums.weight.sum()
    # The weight of a stratum in which nothing was counted is shared among all the others.
    factor = sums.drawn / sums.fitted / share[sums.fitted > 0].sum()
    table = sums[["drawn", "counted"]].assign(share=share, rate=sums.counted / sums.drawn)
    return table.assign(reserves=sums.fitted - sums.counted, factor=factor.where(sums.fitted > 0, 0))
