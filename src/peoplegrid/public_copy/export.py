"""The copy for publication. docs/reference/store.md accounts for every number in it."""

import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from peoplegrid.config import Config
from peoplegrid.config.predict import Predict
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import atomic, read_json, remove
from peoplegrid.core.findings import some
from peoplegrid.core.layout import Layout
from peoplegrid.io.vectors import to_grid
from peoplegrid.language import retell, speaking
from peoplegrid.population.plan import CountedAreas, Plan
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.store import read_plan, write_plan
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.public_copy.conceal import concealed
from peoplegrid.public_copy.examined import refuse_unexamined
from peoplegrid.public_copy.recognise import Outlines, classes_that_are_clusters, regions_that_are_clusters
from peoplegrid.public_copy.tables import write_tables
from peoplegrid.query.options import Zoning
from peoplegrid.query.results import Results
from peoplegrid.query.stage import IN_NO_ZONE, write_zone_tables
from peoplegrid.query.verdict import Verdict
from peoplegrid.report.checks import judge
from peoplegrid.report.facts import Facts, read_zones
from peoplegrid.report.page import write_pages
from peoplegrid.report.sites import FEWEST

log = logging.getLogger(__name__)

THREADS = 2


def export(results: Path, copy: Path) -> None:
    source, copy = Layout(results.expanduser().resolve()).published, copy.expanduser().resolve()
    # Only fits that round the survey's statistics, and keep the seed of their draws secret, have this key.
    if (survey := source.model / "survey.json").exists() and "date" not in read_json(survey):
        raise ResultsError(
            f"{results} was fitted by an earlier peoplegrid, whose maps can be traced back to surveyed clusters. "
            "Fit it again with `peoplegrid run CONFIG --forceall`, where CONFIG is its config file, and then export."
        )
    if not all(path.exists() for path in (source.root / "report.html", source.root / "manifest.json", source.prepared)):
        raise ResultsError(
            f"{results} is not the results folder of a finished run, with its folder `work`. "
            "`peoplegrid run` makes what is missing."
        )
    if copy.is_relative_to(source.root):
        raise ResultsError(f"{copy} lies inside the results, which hold the survey. Put the copy somewhere else.")
    if copy.is_file() or (copy.is_dir() and any(copy.iterdir())):
        raise ResultsError(f"{copy} already exists. Delete it, or give the copy another name.")
    # It is built beside the survey, so that a killed export leaves nothing confidential where the copy should be.
    with tempfile.TemporaryDirectory(prefix="export-", dir=source.work.parent) as folder, atomic(copy) as scratch:
        is_zip = copy.suffix.lower() == ".zip"
        public = Layout(Path(folder, "copy", copy.stem))
        _write_copy(source, public)
        made = shutil.make_archive(f"{folder}/copy", "zip", public.root.parent) if is_zip else public.root
        shutil.move(made, scratch)


def _write_copy(source: Layout, public: Layout) -> None:
    config = Config.model_validate(read_json(source.root / "manifest.json")["config"])
    prepared, run = Prepared.load(source.prepared), Facts.of_run(config, source)
    if config.survey and len(prepared.survey.clusters) < FEWEST:
        raise ResultsError(f"A survey of fewer than {FEWEST} clusters cannot be hidden in its results. Count more.")
    if prepared.cells is not None:
        refuse_unexamined(source.plan)
        _write_map(config, prepared, read_plan(source.plan), public)
    write_tables(config, prepared, source, public)
    sites = run.sites.withheld()
    verdict = judge(run, Facts(config, public, sites, is_public=True))
    if prepared.cells is not None:
        _write_zones(config, prepared, source, public, verdict)
    write_pages(Facts(config, public, sites, is_public=True), verdict)


def _write_map(config: Config, prepared: Prepared, plan: Plan, public: Layout) -> None:
    """Predict again from the concealed plan, so that store, rasters and zone tables agree with each other."""
    if config.survey and (regions := regions_that_are_clusters(prepared)):
        raise ResultsError(
            f"Some of `regions` are clusters of the survey ({some(np.array(regions))}), and the map would give away "
            "their places and counts. Drop the smallest of `regions.levels`, or merge those regions, and run again."
        )
    for effect in prepared.labels.effects if config.survey else ():
        if classes := classes_that_are_clusters(prepared, effect):
            raise ResultsError(
                f"Some classes of `effects.{effect}` are clusters of the survey ({some(classes)}), and the map would "
                "give away their places and counts. Merge them with others, or remove the effect, and run again."
            )
    if prepared.frame and _shows_clusters(prepared, prepared.frame.outlines.shapes()):
        raise ResultsError(
            "The areas of `survey.frame` show which places are clusters of the survey, and the map follows their "
            "outlines. Give the whole frame as it was before the draw, or remove `survey.frame`, and run again."
        )
    if plan.known:
        _refuse_counted_clusters(config, prepared, plan.known)
        log.warning("The copy holds the outline and the count of every area of `known_totals`.")
    # The nodes of counted areas are no secret.
    write_plan(concealed(plan, THREADS) if config.survey else plan, public.plan)
    here = Predict(draws=config.predict.draws, coarser=config.predict.coarser)  # never on the run's batch system
    assemble(config.model_copy(update={"predict": here}), public, THREADS)
    remove(public.work)


def _shows_clusters(prepared: Prepared, frame: np.ndarray) -> bool:
    """The frame's ids are not published, so only its outlines count."""
    return Outlines(prepared, frame).single_out_clusters(pd.Series([""] * len(frame)))


def _refuse_counted_clusters(config: Config, prepared: Prepared, known: CountedAreas) -> None:
    areas, counts = Outlines(prepared, known.shapes()), known.count
    if not config.survey:
        if areas.are_a_sample(counts):
            raise ResultsError(
                "The areas of `known_totals` are small and scattered, like the clusters of a survey, and the map would "
                "give away their places and counts. Give them as `survey` instead, and run again."
            )
    elif (found := areas.counted_clusters(counts)).any():
        raise ResultsError(
            f"Some areas of `known_totals` are clusters of the survey ({found.sum():,} of {len(found):,}; the first "
            f"has {counts[found][0]:,.0f} people), and the map would give away their places and counts. Take them out "
            "of `known_totals`, or merge them into larger areas, and run again."
        )


def _write_zones(config: Config, prepared: Prepared, source: Layout, public: Layout, verdict: Verdict) -> None:
    assert prepared.grid is not None
    for key, given in config.zones.items():
        # Attributes stay behind: a zone file can carry the survey's ids and counts.
        kept = {"id": "id", "name": "name"} if given.name else {"id": "id"}
        zones = read_zones(source.zones / f"{key}.gpkg", shapes=True)[[*kept, "geometry"]]
        with speaking(config.language):
            zones = zones[zones.geometry.notna() | (zones["id"] != retell(IN_NO_ZONE))]  # that row is made again
        shapes = to_grid(zones, prepared.grid).geometry.to_numpy()
        if config.survey and any(map(Outlines(prepared, shapes).single_out_clusters, (zones[one] for one in kept))):
            # The whole set goes, since the gaps that its clusters would leave are as telling as their outlines.
            log.warning("The zones '%s' are left out: they show which places are clusters of the survey.", key)
        else:
            write_zone_tables(Results(public, THREADS, verdict), zones, Zoning(**kept), key, config.language)
