"""The run's tables and records, less whatever could be one cluster's own. Only those named here are published."""

import math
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
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.report.facts import read_output
from peoplegrid.report.sites import FEWEST

COPIED = (
    "model/diagnostics.json",
    "model/screening.csv",
    "age_sex/summary.csv",
    "age_sex/diagnostics.json",
    "validation/comparison.csv",
)
STATISTICS = ("mean", "sd", "share_empty")  # a median or any other quantile is some cluster's count
SURVEY_FACTS = ("clusters", "people", "empty_clusters", "unmapped_share", "design_based")
SETTINGS = {"name", "seed", "model", "validation", "sources", "projection"}
PROJECTION_TABLES = ("mortality", "fertility", "totals")
LAYERS = ("grid", "exposure", "covariates", "settlement", "regions")
COUNTS = ("survey", "age_sex", "known_totals")  # the inputs that hold people
COVERAGE = "log_coverage"  # the parameter of each source


def write_tables(config: Config, prepared: Prepared, source: Layout, public: Layout) -> None:
    clusters = prepared.survey.clusters
    rare = rare_sources(clusters)
    censors: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        "model/summary.csv": partial(_without_sources, rare=rare),
        "model/priors.csv": partial(_without_sources, rare=rare),
        "model/effects.csv": at_round_values,
        "validation/metrics.csv": lambda table: _without_group_totals(without_small_groups(table)),
        "validation/checks.csv": lambda table: table[table.statistic.isin(STATISTICS)],
        "validation/spatial.csv": partial(_with_two_digits, columns=["distance_km"]),
        "validation/neighbours.csv": without_exact_sums,
    }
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
    write_json(public.model / "survey.json", survey_facts(read_json(source.model / "survey.json"), clusters))
    write_json(public.root / "manifest.json", public_manifest(read_json(source.root / "manifest.json"), config, rare))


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


def survey_facts(facts: dict[str, Any], clusters: pd.DataFrame) -> dict[str, Any]:
    """With one unmapped cluster, the unmapped share times the survey's people would be its count."""
    facts = {key: facts[key] for key in SURVEY_FACTS}
    if ((clusters.exposure == 0) & (clusters["count"] > 0)).sum() < FEWEST:
        # Upwards, so that the check on it keeps its grade.
        facts["unmapped_share"] = math.ceil(100 * facts["unmapped_share"]) / 100
    return facts


def without_small_groups(metrics: pd.DataFrame) -> pd.DataFrame:
    """Withhold small groups, and then the next smallest until subtracting the rest from the whole reveals none."""
    ordered = metrics.sort_values("clusters", kind="stable")
    before = ordered.groupby(["variant", "scheme", "by"]).clusters.cumsum() - ordered.clusters
    hidden = (ordered.clusters < FEWEST) | before.between(1, FEWEST - 1)
    return ordered[~hidden | (ordered.by == "all")].sort_index()


def _without_group_totals(metrics: pd.DataFrame) -> pd.DataFrame:
    """Bias over relative bias is a group's mean count, and a type can differ from a region by a single cluster."""
    return metrics.assign(bias=metrics.bias.where(metrics.by == "all"))


def _with_two_digits(table: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """A median distance is that between two clusters, which could be looked up in a frame."""
    return table.assign(**{name: [float(f"{value:.2g}") for value in table[name]] for name in columns})


def without_exact_sums(neighbours: pd.DataFrame) -> pd.DataFrame:
    """These sums can take in all clusters but one, whose count would follow from the figures for the whole survey."""
    return _with_two_digits(neighbours.drop(columns="relative_bias"), ["width_km", "relative_error", "interval_score"])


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
