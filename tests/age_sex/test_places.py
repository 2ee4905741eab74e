import numpy as np

from benchmarks.age_sex import simulate, survey
from peoplegrid.age_sex.places import NestedPlaces


def test_stated_noise_is_that_of_simulated_surveys():
    """Each column of the scores is one simulation, with an effect for every district and every cluster."""
    rng = np.random.default_rng(0)
    country = simulate(rng)
    prepared, counts = survey(country, 200, rng)
    clusters, aged, cells = prepared.survey.clusters, counts.sum(axis=1), country.cells
    places = NestedPlaces.find(prepared, clusters.assign(aged=aged), depth=1)
    assert places.names == ["cluster", "blocks of 4 cells", "district"]
    variances = np.array([0.01, 0, 0.02, 1])
    district = rng.normal(0, np.sqrt(0.02), (36, 4000))
    scores = district[clusters["region"]] + rng.normal(size=(len(aged), 4000)) * np.sqrt(0.01 + 1 / aged)[:, None]

    squares, expected, _ = places.scatter(scores, aged)
    np.testing.assert_allclose(squares.mean(axis=1), expected @ variances, rtol=0.03)

    means, noise = places.means(scores, aged, aged * clusters["weight"].to_numpy())
    names = list(dict.fromkeys(path[0] for path in country.labels.regions))
    unit = 3 * np.array([names.index(path[0]) for path in country.labels.regions])[cells.region] + cells.type
    for code in np.unique(places.unit):
        people = np.bincount(cells.region[unit == code], cells.exposure[unit == code], 36)
        error = means[code] - people @ district / people.sum()
        np.testing.assert_allclose(error.var(), noise[code] @ variances, rtol=0.1)
