from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peoplegrid.draws.generator import Selection, draw_sums, draw_sums_and_moments
from peoplegrid.model import lattice
from peoplegrid.predict.quantiles import cell_summaries, intervals_of_rates, quantile_table
from tests.support import make_country, make_recipe

CELLS = make_country(40, 50).cells
N = len(CELLS.row)
EACH = Selection.consecutive(np.arange(N + 1))


def brute_force(features, recipe, repeats, rng):
    """Rates, (cells, repeats × draws), from the model's equations with NumPy's own noise."""
    f, r, draw = features, recipe, np.tile(np.arange(recipe.n_draws), repeats)
    kind, variance_group, is_off_map, _ = r.group_rows[f.group].T
    follows = r.settings["thin_follows_vacancy"] * (1 - is_off_map[:, None])

    def normal(keys):
        distinct, which = np.unique(keys, return_inverse=True)
        return rng.standard_normal((len(distinct), len(draw)), np.float32)[which]

    sd = f.noise_sd[:, None] * r.noise_sd_ratio[variance_group][:, draw]
    known = f.offset[:, None] + r.group_level[f.group] + f.density_index[:, None] * r.group_slope[f.group]
    known += sum(r.effect[kind, j, f.bin[:, j]] for j in range(f.bin.shape[1]))
    log_rate = known[:, draw] + sd * normal(np.arange(len(f.row))) - sd**2 / 2
    vacancy = r.group_emptiness[f.group][:, draw] if len(r.group_emptiness) else 0 * log_rate
    on_map = 1 - is_off_map
    for field, scale in np.ndindex(r.field_sd.shape[:2]):
        keys, weights = lattice.corners(field, scale, f.row, f.col)
        values = normal(keys) * r.field_sd[field, scale, draw]
        fitted = np.isin(keys, r.node_key)
        values[fitted] = r.node_value[np.searchsorted(r.node_key, keys[fitted])][:, draw]
        off_map = is_off_map * (scale >= r.settings["off_map_lattice"])
        times = [on_map, on_map * f.density_index, follows[:, 0], off_map, off_map][field]
        surface = np.einsum("kc,kcd->cd", (weights * times).astype("f4"), values)
        if field in (lattice.VACANCY, lattice.OFF_EMPTY):
            vacancy = vacancy + surface
        else:
            log_rate += surface
    patch = ((f.row // 4) * 1000 + f.col // 4) * 2 + is_off_map
    probit, mean, size = r.thin[:, draw]
    is_thin = normal(patch) < probit + f.thinness[:, None] + follows * vacancy
    rate = np.exp(log_rate + is_thin * (mean + size * normal(patch)))
    if len(r.group_emptiness):
        rate *= normal(patch) >= vacancy + f.emptiness[:, None]
    return rate


def with_vacancy_and_people_off_the_map(features, recipe):
    """The groups of the second settlement type become those off the map."""
    rows = recipe.group_rows.copy()
    rows[2:, 2] = 1
    sds = np.float32([0.7, 0.2, 0.6])[:, None, None] * np.ones_like(recipe.field_sd[0])
    settings = np.array((*recipe.settings.item()[:3], 1, 1), recipe.settings.dtype)
    return features, replace(recipe, group_rows=rows, field_sd=np.vstack([recipe.field_sd, sds]), settings=settings)


def test_with_every_node_fitted_and_no_noise_the_formula_is_exact():
    features, recipe = make_recipe(CELLS, draws=64, regressors=7)
    keys = np.unique([lattice.corners(field, scale, CELLS.row, CELLS.col)[0] for field, scale in np.ndindex(2, 3)])
    values = np.random.default_rng(0).normal(0, 0.3, (len(keys), 64)).astype("f4")
    recipe = replace(recipe, node_key=keys, node_value=values, thin=recipe.thin - np.float32([[20], [0], [0]]))
    features = replace(features, noise_sd=0 * features.noise_sd)
    expected = brute_force(features, recipe, 1, np.random.default_rng(0))
    np.testing.assert_allclose(draw_sums(features, recipe, EACH), expected, rtol=3e-5)


@pytest.mark.parametrize(("size", "tolerance"), [(0, 1e-4), (1e-4, 1e-4), (1, 1e-4), (60, 4e-3)])
def test_effects_in_16_bits_give_the_draws_of_floats_whatever_their_size(size, tolerance):
    features, recipe = make_recipe(CELLS, draws=64, regressors=7)
    effect = recipe.effect * np.float32([size, 1])[:, None, None, None]
    effect[:, :, :, 5] = np.abs(effect).max(axis=(2, 3))[..., None]  # the largest of every effect together
    effect[:, -1, :, 0] = 0
    recipe = replace(recipe, effect=effect)
    short = recipe.with_short_effects()
    assert short.effect.dtype == np.int16
    wanted = draw_sums(features, recipe, EACH)
    for same in (short, short.with_float_effects(), short.with_short_effects()):
        np.testing.assert_allclose(draw_sums(features, same, EACH), wanted, rtol=tolerance)


@pytest.mark.parametrize("own_regressors", [0, 2, 5])
def test_cells_that_keep_only_their_own_columns_of_bins_give_the_same_draws(own_regressors):
    features, recipe = with_vacancy_and_people_off_the_map(*make_recipe(CELLS, draws=64, regressors=7, empty=True))
    features, n_settled = features.take(np.argsort(features.group, kind="stable")), int((features.group < 2).sum())
    recipe.effect[0, own_regressors:] = 0
    split, wanted = features.with_square_bins(recipe, n_settled), draw_sums(features, recipe, EACH)
    assert split.bin.shape == (N, own_regressors) and split.square_bin.shape == (N - n_settled, 7 - own_regressors)
    np.testing.assert_allclose(draw_sums(split, recipe, EACH), wanted, rtol=1e-5)
    for index in (slice(n_settled - 9, n_settled + 9), np.array([N - 1, 0, n_settled])):
        taken = split.take(index)
        each = Selection.consecutive(np.arange(len(taken.row) + 1))
        np.testing.assert_allclose(draw_sums(taken, recipe, each), wanted[index], rtol=1e-5)


def test_the_first_draws_of_a_recipe_are_those_of_the_whole():
    features, recipe = SMALL
    np.testing.assert_allclose(
        draw_sums(features, recipe.first_draws(20), EACH), draw_sums(features, recipe, EACH)[:, :20], rtol=1e-5
    )


@pytest.mark.parametrize("case", ["plain", "empty", "vacancy"])
def test_zones_match_a_brute_force_simulation(case):
    features, recipe = make_recipe(CELLS, draws=4000, empty=case != "plain")
    if case == "vacancy":
        features, recipe = with_vacancy_and_people_off_the_map(features, recipe)
    zones = np.array([CELLS.row < 99, CELLS.col < 12, (CELLS.row // 8 == 2) & (CELLS.col // 16 == 1)]) * 0.7
    owner, cell = np.nonzero(zones)
    selection = Selection.by_owner(owner, cell, zones[owner, cell], 3)
    ours, theirs = (
        draw_sums(features, recipe, selection),
        zones @ brute_force(features, recipe, 3, np.random.default_rng(0)),
    )
    np.testing.assert_allclose(ours.mean(axis=1), theirs.mean(axis=1), rtol=0.015)
    np.testing.assert_allclose(*(np.sqrt(x).std(axis=1) for x in (ours, theirs)), rtol=0.05)
    np.testing.assert_allclose(
        *(np.quantile(x, [0.1, 0.5, 0.975], axis=1) for x in (ours, theirs)), rtol=0.08, atol=0.2
    )
    np.testing.assert_allclose(np.corrcoef(ours), np.corrcoef(theirs), atol=0.05)
    smooth = draw_sums(features, recipe, selection, noisy=False)
    np.testing.assert_allclose(smooth.mean(axis=1), theirs.mean(axis=1), rtol=0.015)


def test_noise_averages_out_over_a_large_zone():
    cells = make_country(400, 400, settled=0.5).cells
    features, recipe = make_recipe(cells, draws=400)
    recipe = replace(recipe, field_sd=recipe.field_sd[:, :0], thin=recipe.thin - np.float32([[20], [0], [0]]))
    whole = Selection.consecutive(np.array([0, len(cells.row)]))
    ratio = draw_sums(features, recipe, whole) / draw_sums(features, recipe, whole, noisy=False)
    mass = np.exp(features.offset + recipe.group_level.mean(axis=1)[features.group])
    assert ratio.mean() == pytest.approx(1, abs=0.001)
    assert ratio.std() == pytest.approx(np.sqrt(mass**2 @ np.expm1(features.noise_sd**2)) / mass.sum(), rel=0.15)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, N - 1), min_size=1, max_size=40))
def test_a_cell_gets_the_same_draws_whatever_comes_before_it(cells):
    features, recipe = SMALL
    some = Selection(np.array(cells), np.ones(len(cells)), np.arange(len(cells) + 1))
    np.testing.assert_array_equal(draw_sums(features, recipe, some), draw_sums(features, recipe, EACH)[cells])


SMALL = with_vacancy_and_people_off_the_map(*make_recipe(CELLS, draws=50, empty=True))


@pytest.mark.parametrize("case", ["sparse", "ordinary", "dense", "unsurveyed", "empty", "vacancy"])
@pytest.mark.slow
def test_cell_quantiles_are_as_close_to_100000_draws_as_1000_plain_draws_are(case):
    rng = np.random.default_rng(0)
    features, recipe = make_recipe(CELLS.take(slice(None, None, 10)), draws=1000, empty=case in ("empty", "vacancy"))
    if case == "vacancy":
        features, recipe = with_vacancy_and_people_off_the_map(
            features, replace(recipe, thin=recipe.thin + np.float32([[0.8], [0], [0]]))
        )
    features = replace(features, offset=features.offset + np.float32({"sparse": -3.5, "dense": 5}.get(case, 0)))
    if case == "sparse":
        features = replace(features, noise_sd=2.5 * features.noise_sd)
    if case == "unsurveyed":  # a fresh intercept whose scale is itself uncertain
        fresh = rng.lognormal(np.log(0.4), 0.5, 1000) * rng.standard_normal((4, 1000))
        recipe = replace(recipe, group_level=recipe.group_level + fresh.astype("f4"))
    people = rng.poisson(brute_force(features, recipe, 100, rng))
    _, moments = draw_sums_and_moments(features, recipe, Selection.consecutive(np.array([0, len(features.row)])))
    ours = cell_summaries(moments, quantile_table(recipe))

    def summaries(draws):
        return np.vstack([draws.mean(axis=1), np.quantile(draws, [0.025, 0.975], axis=1, method="inverted_cdf")]).T

    def error(found):
        return np.abs(np.log1p(found) - np.log1p(truth)).mean(axis=0)

    truth = summaries(people)
    plain = np.mean([error(summaries(part)) for part in np.split(people[:, :20_000], 20, axis=1)], axis=0)
    assert (error(ours) <= plain + 1e-6).all(), (error(ours), plain)


def test_intervals_of_any_rates_are_those_of_their_poisson_mixture():
    rng = np.random.default_rng(0)
    rates = np.geomspace(0.003, 30_000, 40)[:, None] * rng.lognormal(0, 0.4, (40, 1000))
    rates *= rng.choice([0, 0.1, 1], rates.shape, p=[0.01, 0.05, 0.94])
    wanted = np.quantile(rng.poisson(np.tile(rates, 100)), [0.025, 0.975], axis=1, method="inverted_cdf").T
    found = intervals_of_rates(rates)
    np.testing.assert_allclose(found, wanted, rtol=0.06, atol=1)
    assert (found[:15] == wanted[:15]).mean() > 0.9


@given(st.lists(st.lists(st.integers(0, 60), max_size=30), min_size=1, max_size=5))
def test_sets_that_share_cells_have_the_sums_that_each_has_alone(sets):
    features, recipe = SMALL
    cell = np.array([one for own in sets for one in own], int)
    together = Selection(cell, np.sin(np.arange(len(cell))), np.cumsum([0, *map(len, sets)]))
    sums, of_cell = draw_sums(features, recipe, together), draw_sums(features, recipe, EACH)
    for number in range(len(sets)):
        alone = together.sets(slice(number, number + 1))
        np.testing.assert_array_equal(sums[number], draw_sums(features, recipe, alone)[0])
        np.testing.assert_allclose(sums[number], alone.weight @ of_cell[alone.cell], atol=1e-9)
