import numpy as np
import pytest

from peoplegrid.report.checks import neighbours
from peoplegrid.validate.neighbours import compact_groups, neighbour_scores
from peoplegrid.validate.scores import cluster_scores
from tests.support import block_of, fitted, make_country, make_survey, smooth_noise


def simulated(seed, *, knows_patches):
    """300 clusters, half of whose variance is shared within 16 patches. Either model is right for single clusters."""
    rng = np.random.default_rng(seed)
    points, size = rng.uniform(0, 4, (300, 2)), rng.lognormal(5, 0.4, (300, 1))
    patch = points.astype(int) @ [4, 1]

    def counts(shared, n):
        return rng.poisson(size * np.exp(rng.normal(0, 0.25, (300, n))[shared] + rng.normal(0, 0.25, (300, n))))

    folds, observed = [np.arange(300) % 3 == k for k in range(3)], counts(patch, 1)[:, 0]
    people = np.empty((300, 400))
    for fold in folds:
        people[fold] = counts(patch if knows_patches else np.arange(300), 400)[fold]
    return 1000 * points, folds, observed, people, rng


def test_a_sound_model_rarely_gets_a_caution():
    grades = [neighbours(neighbour_scores(*simulated(n, knows_patches=True)), "clusters").grade for n in range(40)]
    assert grades.count("pass") >= 36 and "fail" not in grades


def test_shared_errors_are_caught_though_single_clusters_are_covered():
    surveys = [simulated(seed, knows_patches=False) for seed in range(20)]
    single = [cluster_scores(seen, people.mean(axis=1), people).coverage_95.mean() for _, _, seen, people, _ in surveys]
    grades = [neighbours(neighbour_scores(*survey), "clusters").grade for survey in surveys]
    assert np.mean(single) == pytest.approx(0.95, abs=0.015)
    assert grades.count("pass") <= 4


@pytest.mark.slow
def test_a_fit_with_no_spatial_field_is_caught_on_patchy_truth():
    country, rng = make_country(), np.random.default_rng(1)
    cells, block = country.cells, block_of(country.cells, 2)
    patches = smooth_noise(rng, country.grid.shape, 20)[cells.row, cells.col]
    people = rng.poisson(cells.exposure * rng.lognormal(3 + 0.4 * patches, 0.2))
    survey = make_survey(cells, block, np.sort(rng.choice(block.max(), 600, replace=False)), people)
    is_held = rng.random(600) < 0.7
    held = survey.subset(is_held)
    points, observed = held.clusters[["x", "y"]].to_numpy(), held.clusters["count"].to_numpy()
    grades = []
    for spatial in (True, False):
        _, predictor = fitted(country, survey.subset(~is_held), model={"spatial": spatial})
        sums = neighbour_scores(points, [observed >= 0], observed, rng.poisson(predictor.clusters(held)), rng)
        grades.append(neighbours(sums, "clusters").grade)
    assert grades[0] == "pass" and grades[1] != "pass"


@pytest.mark.parametrize("n", [0, 3, 4, 7, 8, 37, 100])
def test_groups_take_every_cluster_once_and_none_is_small(n):
    groups = compact_groups(np.random.default_rng(n).integers(0, 3, (n, 3)), np.arange(n), 4)
    assert len(groups) == n // 4 and all(4 <= len(group) < 8 for group in groups)
    assert sorted(member for group in groups for member in group) == list(range(n if n >= 4 else 0))


def test_sums_are_of_the_placed_neighbours_of_one_fold():
    """Six hamlets of four clusters in a row, twice over, and one cluster with no place."""
    x = np.tile(np.repeat(np.arange(6) * 50_000, 4) + np.tile(np.arange(4) * 100, 6), 2)
    points = np.vstack([np.column_stack([x, 0 * x]), [np.nan, np.nan]])
    folds, observed = [np.arange(49) < 24, np.arange(49) >= 24], np.append(np.tile([5, 15, 5, 15], 12), 999)
    people, rng = np.full((49, 100), 11), np.random.default_rng(0)
    table = neighbour_scores(points, folds, observed, people, rng)
    expected = {"size": 4, "groups": 12, "width_km": 0.3, "relative_error": 0.1, "relative_bias": 0.1, "coverage_95": 0}
    assert table[list(expected)].to_dict("records") == [pytest.approx(expected)]
    assert table.interval_score[0] == pytest.approx(40 * 0.1)
    assert neighbour_scores(points * np.nan, folds, observed, people, rng).empty
