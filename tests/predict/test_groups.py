from dataclasses import replace

import numpy as np
import pytest

import peoplegrid
from peoplegrid.age_sex.bands import OPEN, Band, Shares
from peoplegrid.age_sex.fit import table_shares
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.core.layout import Layout
from peoplegrid.model.fit import fit
from peoplegrid.model.posterior import Posterior
from peoplegrid.predict.plan import plan
from peoplegrid.prepare.prepared import Labels
from tests.predict.helpers import mapped
from tests.query.support import box, frame
from tests.support import block_of, configured, make_country, make_survey

TYPES, REGIONS, DRAWS = 8, 35, 100


def test_tables_have_rows_only_for_the_pairs_of_type_and_region_that_occur(tmp_path):
    """Each strip of four columns is a region of one settlement type, with a known density and share of children."""
    country, rng, layout = make_country(), np.random.default_rng(0), Layout(tmp_path)
    region = country.cells.col // 4
    cells, kind = replace(country.cells, region=region, type=region * 3 % TYPES), np.arange(REGIONS) * 3 % TYPES
    labels = Labels([f"t{n}" for n in range(TYPES)], ["strip"], [[f"r{n}"] for n in range(REGIONS)], ["light"])
    people, block = (
        rng.poisson(cells.exposure * (3 + 2 * cells.type) * rng.lognormal(0, 0.3, len(region))),
        block_of(cells, 4),
    )
    survey = make_survey(cells, block, np.arange(0, block.max(), 2), people)
    country = replace(country, labels=labels, cells=cells, survey=survey)
    country.save(layout.prepared)
    children, bands = np.linspace(0.1, 0.4, REGIONS), [Band("", 0, 5), Band("", 5, OPEN)]
    table = np.column_stack([children, 1 - children])
    ages = table_shares(country, bands, table, AgeSex(), depth=1, draws=DRAWS, seed=1)
    Shares(bands, [], DRAWS, ages.units, ages.values, ages.local).save(layout.age_sex)
    config = configured(model={"method": "approximate"}, predict={"draws": DRAWS}, age_sex={})
    fit(config, layout, 1)
    plan(config, layout)
    results = peoplegrid.open(mapped(layout).root)

    store, level = results.store, Posterior.load(layout.model / "posterior").draws.level
    assert len(level) == len(ages.values) == len(store.recipe.group_level) == len(store.shares.units) == REGIONS
    strip = store.cells.col // 4
    np.testing.assert_array_equal(store.groups[store.cells.group].T, [kind[strip], strip])
    strips = frame(*(box(4 * n, 0, 4 * n + 4, 120) for n in range(REGIONS)))
    everyone, young = results.aggregate(strips, group=["all", "under5"])["mean"].to_numpy().reshape(-1, 2).T
    assert everyone == pytest.approx(np.bincount(region, people), rel=0.2)
    assert young / everyone == pytest.approx(children, rel=0.02)
