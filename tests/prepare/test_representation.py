from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from peoplegrid.core.findings import Findings
from peoplegrid.prepare.survey.representation import note_unrepresentative, unvisited_regions
from tests.support import LABELS, block_of, make_country, make_survey, smooth_noise

COUNTRY = make_country(200, 210, settled=0.5)
CELLS, BLOCK = COUNTRY.cells, block_of(COUNTRY.cells, 2)
HIDDEN = smooth_noise(np.random.default_rng(5), COUNTRY.grid.shape, 8)[CELLS.row, CELLS.col]  # no layer shows it


def sampled(seed, chance=lambda people, exposure: 1 + 0 * people, is_weighted=False, cells=CELLS):
    rng = np.random.default_rng(seed)
    people = rng.poisson(5 * CELLS.exposure * np.exp(0.6 * HIDDEN + rng.normal(0, 0.4, len(BLOCK))))
    size = chance(np.bincount(BLOCK, people), np.bincount(BLOCK, CELLS.exposure))
    chosen = np.sort(rng.choice(len(size), 300, replace=False, p=size / size.sum()))
    survey = make_survey(cells, BLOCK, chosen, people, **({"weight": 1 / size[chosen]} if is_weighted else {}))
    return replace(COUNTRY, cells=cells, survey=survey)


def kinds(prepared):
    note_unrepresentative(prepared, findings := Findings())
    return [kind for kind, _ in findings.doubts]


@pytest.mark.parametrize(
    "chance",
    [lambda people, _: people + 1.0, lambda people, exposure: (people + 1) / exposure],
    ids=["size", "density"],
)
def test_a_sample_with_unequal_chances_is_named_unless_it_has_weights(chance):
    assert [kinds(sampled(seed, chance)) for seed in range(5)] == [["sample"]] * 5
    assert sum(bool(kinds(sampled(seed, chance, is_weighted=True))) for seed in range(5)) <= 1


def test_random_samples_pass_even_with_a_layer_that_shows_density_exactly():
    cells = replace(CELLS, covariates=HIDDEN[:, None].astype("f4"))
    assert sum(bool(kinds(sampled(seed, cells=cells))) for seed in range(20)) <= 1


@pytest.mark.parametrize("neighbours", [5, 12, 20])
def test_a_layer_that_was_smoothed_from_the_survey_is_named(neighbours):
    clusters = sampled(0).survey.clusters
    density, places = (
        np.log((clusters["count"] + 0.5) / clusters.exposure).to_numpy(),
        clusters[["y", "x"]] / [-100, 100],
    )
    nearest = KDTree(places).query(np.column_stack([CELLS.row, CELLS.col]), range(1, neighbours + 1))[1]
    cells = replace(CELLS, covariates=density[nearest].mean(axis=1, keepdims=True).astype("f4"))
    assert "layers" in kinds(sampled(0, cells=cells))


def test_regions_are_unvisited_where_chance_does_not_explain_it():
    """Two states of four districts, and one tiny district that chance often leaves empty."""
    region = np.where((CELLS.row < 6) & (CELLS.col < 20), 8, CELLS.col // 100 * 4 + CELLS.row // 50).astype("i4")
    paths = [[state, district] for state in ("west", "east") for district in "abcd"] + [["west", "tiny"]]
    labels, of_block = replace(LABELS, levels=["state", "district"], regions=paths), np.zeros(BLOCK.max() + 1, int)
    of_block[BLOCK] = region

    def found(seed, missed):
        prepared = sampled(seed, lambda *_: ~np.isin(of_block, missed) * 1.0, cells=replace(CELLS, region=region))
        return unvisited_regions(replace(prepared, labels=labels))

    assert [found(seed, [8]) for seed in range(5)] == [[]] * 5
    assert found(0, [1, 4, 5, 6, 7]) == [["east"], ["west", "b"]]
