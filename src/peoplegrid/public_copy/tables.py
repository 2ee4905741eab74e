"""The tables and records of a copy for publication. Only those named here are published.

They describe the model. The few statistics of the survey among them are made anew, by `model/disclosure.py`.
"""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from peoplegrid.config import Config
from peoplegrid.core.files import read_json, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.io.columns import label_key
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.disclosure import rounded_mean, rounded_ratio, rounded_sum
from peoplegrid.model.weights import survey_weights
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.report.facts import read_output
from peoplegrid.report.sites import FEWEST, read_predictions

COPIED = ("model/diagnostics.json", "age_sex/summary.csv", "age_sex/diagnostics.json")
SETTINGS = {"name", "about", "seed", "model", "validation", "sources", "projection", "credits"}
PROJECTION_TABLES = ("mortality", "fertility", "totals")
LAYERS = ("grid", "exposure", "covariates", "settlement", "regions", "effects")
COUNTS = ("survey", "age_sex", "known_totals")  # the inputs that hold people
COVERAGE = "log_coverage"  # the parameter of each source


def write_tables(config: Config, prepared: Prepared, source: Layout, public: Layout) -> None:
    clusters = prepared.survey.clusters
    rare = rare_sources(clusters)
    censors: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        "model/summary.csv": partial(_without_sources, rare=rare),
        "model/effects.csv": at_round_values,
    }
    if config.validation.stack:
        censors["validation/comparison.csv"] = lambda table: table[["variant", "stacking_weight"]]
    copied = list(COPIED)
    if prepared.cells is None:
        censors["age_sex/pyramid.csv"] = _whole_area_only
    else:
        copied.append("age_sex/pyramid.csv")
    for name in (name for name in (*copied, *censors) if (source.root / name).exists()):
        (public.root / name).parent.mkdir(parents=True, exist_ok=True)
        if name in censors:
            write_csv(censors[name](read_output(source.root / name)), public.root / name)
        else:
            shutil.copyfile(source.root / name, public.root / name)
    _write_draws(source.model / "draws.nc", public.model / "draws.nc", rare)
    write_json(public.root / "manifest.json", public_manifest(read_json(source.root / "manifest.json"), config, rare))
    _write_survey_statistics(config, clusters, source, public)


def _write_survey_statistics(config: Config, clusters: pd.DataFrame, source: Layout, public: Layout) -> None:
    """Counted areas are published as they are, so a run without a survey keeps its exact number of people."""
    facts = read_json(source.model / "survey.json")
    people = rounded_sum(clusters["count"].to_numpy(float)) if config.survey else facts["people"]
    write_json(public.model / "survey.json", {"clusters": len(clusters), "people": people, "date": facts["date"]})
    rows = [
        {"variant": config.mapped_variant, "scheme": scheme, "by": "all", "group": "all", "clusters": len(clusters)}
        | rounded_errors(predictions, survey_weights(clusters))
        for scheme, predictions in read_predictions(source).items()
    ]
    if rows:
        public.validation.mkdir(exist_ok=True)
        write_csv(pd.DataFrame(rows), public.validation / "metrics.csv")


def rounded_errors(predictions: pd.DataFrame, weight: np.ndarray) -> dict[str, float]:
    """Three columns of metrics.csv, from each cluster's count and its prediction out of sample."""
    observed, mean, lower, upper = predictions[["observed", "mean", "q025", "q975"]].to_numpy(float).T
    return {
        "relative_bias": round(rounded_ratio(weight * mean, weight * observed) - 1, 12),
        "inaccuracy": rounded_mean(np.abs(mean - observed), weight),
        "coverage_95": rounded_mean(((lower <= observed) & (observed <= upper)).astype(float), weight),
    }


def rare_sources(clusters: pd.DataFrame) -> set[str]:
    """The keys of sources with few clusters. Such a name can be a village's, and its coverage that village's own."""
    if "source" not in clusters:
        return set()
    sizes = clusters.source.map(label_key).value_counts()
    return set(sizes.index[sizes < FEWEST])


def _without_sources(parameters: pd.DataFrame, rare: set[str]) -> pd.DataFrame:
    source = parameters.parameter.str.extract(rf"(?s)^{COVERAGE}\[(.*)\]$", expand=False)
    return parameters[~source.map(label_key, na_action="ignore").isin(rare)]


def _write_draws(source: Path, public: Path, rare: set[str]) -> None:
    if not rare:
        shutil.copyfile(source, public)
        return
    with xr.open_datatree(source, engine="h5netcdf") as tree:
        groups = {name: tree[name].to_dataset().load().drop_encoding() for name in tree.children}
    axis = f"{COVERAGE}_of"
    kept = [label_key(str(name)) not in rare for name in groups["posterior"][axis].to_numpy()]
    groups["posterior"] = groups["posterior"].isel({axis: kept})
    public.write_bytes(xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf"))


def _whole_area_only(pyramids: pd.DataFrame) -> pd.DataFrame:
    """With no map, the whole is the mean of the parts weighted by their counts, which could be solved for."""
    return pyramids[(pyramids.region == "all") & (pyramids["type"] == "all")]


def at_round_values(effects: pd.DataFrame) -> pd.DataFrame:
    """With no map there is no ladder, so the ends and bends of a curve are at values of surveyed cells."""
    rows = []
    for (name, kind), curve in effects.groupby(["covariate", "type"], sort=False):
        low, high = curve.value.min(), curve.value.max()
        if high > low:
            step = 10 ** np.floor(np.log10((high - low) / 10))
            values = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
            columns = [np.interp(values, curve.value, curve[column]).round(3) for column in ("mean", "q025", "q975")]
            rows += [(name, kind, float(f"{value:.12g}"), *rest) for value, *rest in zip(values, *columns, strict=True)]
    return pd.DataFrame(rows, columns=effects.columns)


def public_manifest(manifest: dict[str, Any], config: Config, rare: set[str]) -> dict[str, Any]:
    """No path, filter or sample seed, and no hash of the survey: with a public frame, those give the clusters."""
    layers, counts = (
        [one for one in manifest["inputs"] if one["key"].split(".")[0] in keys] for keys in (LAYERS, COUNTS)
    )
    secret = {entry["sha256"] for entry in counts}  # one file can hold both a layer and the survey
    settings = config.model_dump(mode="json", include=SETTINGS, exclude={"projection": set(PROJECTION_TABLES)})
    for model in (settings["model"], *settings["validation"]["variants"].values()):
        model["program"] = model["program"] and {"path": Path(model["program"]["path"]).name}
    settings["sources"] = {name: prior for name, prior in settings["sources"].items() if label_key(name) not in rare}
    return {
        "inputs": [
            {name: entry[name] for name in ("key", "bytes", "sha256")}
            for entry in layers
            if entry["sha256"] not in secret
        ],
        "config": settings,
        "seed": manifest["seed"],
        "versions": manifest["versions"],
    }
