"""The households stage: from the prepared survey and the fit of people to the folder households/."""

import logging

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.core.files import atomic, save_array, write_json
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.households.fit import fit_households
from peoplegrid.households.rates import Z_95
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.adjustments import adjustments
from peoplegrid.model.observations import log_count
from peoplegrid.model.posterior import Posterior
from peoplegrid.model.weights import survey_weights
from peoplegrid.prepare.prepared import Prepared

log = logging.getLogger(__name__)

SIZE_CLASSES = 5  # of clusters by their people, in the check


def write_households(config: Config, layout: Layout) -> None:
    prepared = Prepared.load(layout.prepared)
    with atomic(layout.households) as folder:
        if "households" not in prepared.survey.clusters:  # they are all that was counted, which a config cannot tell
            write_json(folder / "diagnostics.json", {"clusters": 0})
            return
        draws, pairs = Posterior.load(layout.model / "posterior").draws, _occupied_pairs(prepared)
        counted = adjustments(config, prepared).mean_counted(prepared.survey.clusters, draws.source, draws.growth)
        # Exposure that the enumerators counted follows their households more closely than the map's does.
        uses_exposure = not config.exposure.column
        fit = fit_households(
            prepared, pairs, counted, config.predict.draws, uses_exposure=uses_exposure, seed=config.seed
        )
        if fit.left_out:
            log.warning(
                "Household size is implausible in these clusters, which its fit leaves out: %s. Check their counts.",
                some(fit.left_out),
            )
        fit.rates.save(folder / "rates")
        save_array(folder / "rates" / "pairs.npy", pairs)
        write_csv(pd.DataFrame(fit.parameters.items(), columns=["parameter", "estimate"]), folder / "summary.csv")
        write_csv(fitted_against_counted(fit.clusters), folder / "checks.csv")
        write_json(folder / "diagnostics.json", {"clusters": len(fit.clusters), "left_out": fit.left_out} | fit.search)


def _occupied_pairs(prepared: Prepared) -> np.ndarray:
    """The pairs of a type and a region that hold a cell or a square, (groups, 2)."""
    occurs = np.zeros((len(prepared.labels.types) + 1, len(prepared.labels.regions)), bool)
    for cells in prepared.places:
        occurs[cells.type, cells.region] = True
    return np.argwhere(occurs)


def fitted_against_counted(clusters: pd.DataFrame) -> pd.DataFrame:
    """Weighted means of `HouseholdFit.clusters`, in classes by their people.

    The fit matches the total, and has effects for types and regions. It has none for the size of a place.
    """
    rows, rank = [], clusters["count"].rank(method="min") - 1
    for _, own in clusters.assign(weight=survey_weights(clusters)).groupby(SIZE_CLASSES * rank // len(clusters)):
        share, error = own.weight / own.weight.sum(), own.fitted - own.households
        is_inside = np.abs(log_count(own.households.to_numpy()) - log_count(own.fitted.to_numpy())) <= Z_95 * own.sd
        rows.append(
            {
                "fewest_people": own["count"].min(),
                "most_people": own["count"].max(),
                "clusters": len(own),
                "counted": share @ own.households,
                "fitted": share @ own.fitted,
                "se": np.linalg.norm(share * (error - share @ error)),
                "coverage_95": share @ is_inside,
            }
        )
    return pd.DataFrame(rows)
