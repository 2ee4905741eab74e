"""Effects whose classes are a column of the survey, such as the team that counted each cluster."""

import numpy as np
import pandas as pd

from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.geo.windows import heaviest
from peoplegrid.io.origins import origin, refuse
from peoplegrid.prepare.prepared import EFFECT_COLUMN, Labels, Survey

NEARLY_EVERY = 0.8  # classes per cluster


def refuse_class_per_cluster(rows: pd.DataFrame, column: str, classes: np.ndarray) -> None:
    if (n := len(set(classes) - {""})) > NEARLY_EVERY * len(rows):
        raise InputError(
            f"{origin(rows).name}: `{column}` has {n:,} classes for {len(rows):,} clusters, so their effects cannot be "
            "told from the clusters' own noise. Group them, or make a column of numbers a covariate."
        )


def refuse_unusable_classes(rows: pd.DataFrame, column: str, classes: np.ndarray) -> None:
    """For an effect that has no map to fill its gaps from."""
    refuse(rows, classes == "", f"`{column}` is empty", "Fill it in for every cluster, if need be with `unknown`")
    if len(set(classes)) < 2:
        raise InputError(
            f"{origin(rows).name}: `{column}` is the same for every cluster, so its effect cannot be told from the "
            "overall level. Name another column, or remove the effect."
        )
    refuse_class_per_cluster(rows, column, classes)


def note_confounded(name: str, survey: Survey, labels: Labels, findings: Findings) -> None:
    """Warn if an effect that is averaged out of the map never varies within the classes of a layer that is mapped."""
    clusters, pieces = survey.clusters, survey.pieces
    layers = {"regions": pieces.region, "settlement": pieces.type}
    if pieces.classes is not None:
        layers |= {f"effects.{other}": codes for other, codes in zip(labels.effects, pieces.classes.T, strict=True)}
    for layer, codes in layers.items():
        code = heaviest(pieces.cluster, codes, pieces.exposure * pieces.share, len(clusters))
        within = clusters[EFFECT_COLUMN.format(name=name)].groupby(code).nunique().drop(-1, errors="ignore")
        # Where most have a single cluster, they would have a single class by chance too.
        if 1 < len(within) <= len(clusters) / 2 and within.max() == 1:
            findings.warn(
                f"`effects.{name}` never varies within one class of `{layer}`, so the survey cannot tell them apart. "
                f"Part of the real differences between those places is put down to `{name}`, and left out of the map. "
                "Remove the effect unless you know that its classes counted differently."
            )
