import numpy as np
import pytest

from peoplegrid.model.ladder import FEWEST_CELLS, Ladder, SurveyQuantiles
from peoplegrid.model.regressors import Regressors
from peoplegrid.prepare.prepared import Cells, Pieces


def ladder_of(values, n_clusters=100, exposure=None):
    return Ladder(values, np.ones(len(values)) if exposure is None else exposure, n_clusters)


@pytest.mark.parametrize("seed", range(20))
def test_every_rung_stands_for_many_cells_and_rounding_keeps_the_order(seed):
    rng = np.random.default_rng(seed)
    n = int(10 ** rng.uniform(1.4, 4.3))
    values = np.sort((rng.lognormal(0, 2, n) * (rng.random(n) > rng.random())).round(rng.integers(0, 6)))
    ladder = ladder_of(values, int(rng.integers(5, 1000)), rng.lognormal(0, 1, n))
    rounded = ladder.round(values)
    assert np.unique(rounded, return_counts=True)[1].min() >= FEWEST_CELLS
    assert (np.diff(rounded) >= 0).all() and ladder.bottom <= rounded[0] and rounded[-1] <= ladder.top


def test_a_step_holds_the_cells_of_a_cluster_or_more_and_rounding_is_within_the_sampling_error():
    values = np.arange(10_000.0)
    rounded, rank = ladder_of(values).round(values), values / 10_000
    assert np.unique(rounded, return_counts=True)[1].min() >= 99
    assert (np.abs(rounded - values) / 10_000 <= np.maximum(np.sqrt(rank * (1 - rank) / 100), 0.0075)).all()


def test_a_range_is_the_same_whichever_cell_of_a_step_was_surveyed():
    ladder = ladder_of(np.arange(10_000.0))
    assert {ladder.round_range(low, 9999 - low) for low in range(95)} == {(0, 9999)}


def test_a_wild_cell_stays_outside_the_range():
    ladder = ladder_of(np.append(np.linspace(0, 1, 10_000), [-9999, 65535]))
    low, high = ladder.round_range(0, 1)
    assert -1 < low <= 0 and 1 <= high < 2


def test_a_rare_class_is_within_the_range_only_if_it_was_surveyed_and_has_enough_cells():
    common, rare = (ladder_of((np.arange(10_000) < n).astype(float)) for n in (30, 3))
    assert common.round_range(0, 1) == (0, 1) and common.round_range(0, 0) == (0, 0)
    assert rare.round_range(0, 1) == rare.round_range(0, 0) == (0, 0)


def flagged(layers, surveyed):
    """Which cells count as extrapolated when each of the `surveyed` ones is a cluster."""
    zeros, n = np.zeros(len(layers), np.int32), len(surveyed)
    cells = Cells(zeros, zeros, np.ones(len(layers)), zeros, zeros, layers)
    pieces = Pieces(**vars(cells.take(surveyed)), cluster=np.arange(n), share=np.ones(n))
    columns = list(range(layers.shape[1]))
    return Regressors.bounded(SurveyQuantiles(pieces, np.ones(n), cells), columns).outside(cells, len(columns))


@pytest.mark.parametrize("scale", [np.positive, np.exp])
def test_many_layers_do_not_make_a_fair_sample_unlike_the_map(scale):
    rng = np.random.default_rng(0)
    layers = scale(rng.normal(size=(5000, 64)))
    for _ in range(5):
        surveyed = rng.choice(5000, 100, replace=False)
        is_beyond = (layers < layers[surveyed].min(axis=0)) | (layers > layers[surveyed].max(axis=0))
        assert is_beyond.any(axis=1).mean() > 0.6 and flagged(layers, surveyed).mean() < 0.25


@pytest.mark.parametrize(("share", "shift"), [(0.3, 0), (0.1, 0), (0.02, 12)])
def test_a_part_of_the_map_that_the_survey_missed_is_flagged_in_one_layer_of_many(share, shift):
    rng = np.random.default_rng(1)
    layers = rng.normal(size=(5000, 64))
    is_missed = layers[:, 7] > np.quantile(layers[:, 7], 1 - share)
    layers[is_missed, 7] += shift
    found = flagged(layers, rng.choice(np.flatnonzero(~is_missed), 100, replace=False))
    assert found[is_missed].mean() > 0.8 and found[~is_missed].mean() < 0.15
