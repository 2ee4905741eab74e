"""The stage that turns the age-sex input into draws of shares."""

import logging

import numpy as np
import pandas as pd

from peoplegrid.age_sex.bands import OPEN, Shares
from peoplegrid.age_sex.fit import fit_shares, table_shares
from peoplegrid.age_sex.places import occupied_units, unit_people
from peoplegrid.age_sex.reading import mapped_depth, output_groups, read_counts, read_shares
from peoplegrid.config import Config
from peoplegrid.core.errors import ConfigError
from peoplegrid.core.files import atomic, write_json
from peoplegrid.core.layout import Layout
from peoplegrid.core.seeds import secret_generator
from peoplegrid.io.spreadsheets import write_csv
from peoplegrid.model.stan.sampling import summary_table
from peoplegrid.prepare.prepared import Prepared

log = logging.getLogger(__name__)


def fit_age_sex(config: Config, layout: Layout, threads: int) -> None:
    """Write the shares, their pyramids and the fit's summary. Nothing that is written describes a cluster."""
    settings, draws, seed = config.age_sex, config.predict.draws, config.seed
    if settings is None:
        raise ConfigError("The config has no `age_sex` section. Add `age_sex: {}` to read the survey's columns.")
    prepared = Prepared.load(layout.prepared)
    labels = prepared.labels
    if settings.kind == "shares":
        table = read_shares(settings, labels.levels)
        bands, depth, groups = table.bands, table.depth, output_groups(settings, table.bands)
        given = table.of(labels.paths(depth))
        fitted = table_shares(prepared, bands, given, settings, depth=depth, draws=draws, seed=seed)
    else:
        counts = read_counts(config, settings)
        bands, depth = counts.bands, mapped_depth(settings, labels.levels)
        groups = output_groups(settings, bands)
        for note in counts.notes:
            log.info(note)
        clusters = prepared.survey.clusters
        people = counts.of(clusters["id"], clusters["date"].to_numpy() if "date" in clusters else None)
        seed = int(secret_generator([seed], people).integers(2**30))
        fitted = fit_shares(prepared, bands, people, settings, depth=depth, draws=draws, seed=seed, threads=threads)

    shares = Shares(bands, groups, draws, fitted.units, fitted.values, fitted.local, crowding=fitted.crowding)
    with atomic(layout.age_sex) as scratch:
        shares.save(scratch)
        if fitted.gradients:
            fitted.gradients.save(scratch / "tilts")
        write_csv(pyramids(shares, prepared, depth), scratch / "pyramid.csv", "%.5g")
        write_json(scratch / "diagnostics.json", fitted.diagnostics)
        if fitted.parameters:
            write_csv(summary_table(fitted.parameters), scratch / "summary.csv", "%.5g")


def pyramids(shares: Shares, prepared: Prepared, depth: int) -> pd.DataFrame:
    """Shares by band in the whole area, with units weighted by their rough people, and then in each unit."""
    labels, occupied = prepared.labels, occupied_units(prepared, depth)[0]
    people, paths = unit_people(prepared, depth)[occupied], labels.paths(depth)
    whole = np.tensordot((people / people.sum()).astype(np.float32), shares.values, 1)
    names = [
        ("all", "all"),
        *(
            ("/".join(paths[unit // len(labels.types)]) or "all", labels.types[unit % len(labels.types)])
            for unit in occupied
        ),
    ]
    figures = [
        np.column_stack([values.mean(axis=1), values.std(axis=1), *np.quantile(values, [0.025, 0.975], axis=1)])
        for values in (whole, *shares.values)
    ]
    rows = [
        (*name, band.name, band.sex, band.start, None if band.end == OPEN else band.end)
        for name in names
        for band in shares.bands
    ]
    table = pd.DataFrame(rows, columns=["region", "type", "band", "sex", "start", "end"])
    table[["mean", "sd", "q025", "q975"]] = np.concatenate(figures)
    return table.drop_duplicates(["region", "type", "band"])  # a single unit is the whole area
