"""Survey columns that stand for layers."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.root import class_layers
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings, some
from peoplegrid.io.columns import has_column, labels, numbers, text
from peoplegrid.io.fills import ENORMOUS, LOW_FILLS
from peoplegrid.io.origins import origin, refuse
from peoplegrid.prepare.layers.categories import Coded, code
from peoplegrid.prepare.missing_codes import codes_among
from peoplegrid.prepare.survey.effects import refuse_class_per_cluster, refuse_unusable_classes

UNANSWERED = ("-999999999", "##N/A##")  # as Survey Solutions writes it


@dataclass
class SurveyLayers:
    """One value for each cluster; NaN or -1 where the column is empty."""

    exposure: np.ndarray | None = None
    covariates: dict[str, np.ndarray] = field(default_factory=dict)
    categories: dict[str, Coded] = field(default_factory=dict)  # `regions` and the keys of `class_layers`
    effects: dict[str, np.ndarray] = field(default_factory=dict)  # as text, the classes of those that are not mapped


def has_region_columns(config: Config, rows: pd.DataFrame) -> bool:
    return config.regions is not None and all(has_column(rows, level) for level in config.regions.levels)


def read_survey_layers(config: Config, rows: pd.DataFrame, findings: Findings) -> SurveyLayers:
    found = SurveyLayers()
    if name := config.exposure.column:
        with findings.collect():
            found.exposure = numbers(rows, name)
            problem, remedy = f"the exposure `{name}` is missing or negative", "Enter it, or 0 if nothing is mapped"
            refuse(rows, ~(found.exposure >= 0), problem, remedy, text(rows, name))
    for key, covariate in config.covariates.items():
        if covariate.column:
            with findings.collect():
                found.covariates[key] = _covariate(rows, covariate.column, covariate.nodata, findings)
    for key, layer in class_layers(config).items():
        if layer.column:
            with findings.collect():
                classes = _answers(rows, layer.column)
                if key != "settlement":
                    refuse_class_per_cluster(rows, layer.column, classes)
                found.categories[key] = code([classes])
    for key, effect in config.effects.items():
        if effect.column and not effect.path:
            with findings.collect():
                found.effects[key] = _answers(rows, effect.column)
                refuse_unusable_classes(rows, effect.column, found.effects[key])
    if config.regions and (not config.regions.path or has_region_columns(config, rows)):
        with findings.collect():
            found.categories["regions"] = code([_answers(rows, level) for level in config.regions.levels])
    return found


def _answers(rows: pd.DataFrame, name: str) -> np.ndarray:
    found = labels(rows, name)
    return np.where(np.isin(found, UNANSWERED), "", found)


def _covariate(rows: pd.DataFrame, name: str, nodata: float | None, findings: Findings) -> np.ndarray:
    """Columns hold the fill values of the rasters that they were extracted from, and the codes of questionnaires."""
    values = numbers(rows, name)
    values[values == nodata] = np.nan
    is_code = np.isin(values, LOW_FILLS) | (np.abs(values) > ENORMOUS)
    if nodata is None:
        is_code |= np.isin(values, codes_among(np.where(is_code, np.nan, values)))
    if is_code.any():
        findings.warn(
            f"{origin(rows).name}, {origin(rows).unit} {some(rows.index[is_code])}: `{name}` holds "
            f"{some(f'{value:.10g}' for value in np.unique(values[is_code]))}, which is read as a code for unknown. "
            "If another value means unknown, name that as `nodata`."
        )
    values[is_code] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{origin(rows).name}: `{name}` is empty in every row. Fill it in, or remove the covariate.")
    return values
