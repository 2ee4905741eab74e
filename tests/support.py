"""Small made-up countries and recipes for tests."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyproj
from scipy.ndimage import gaussian_filter

from peoplegrid.config import Config
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.draws.noise import make_bank
from peoplegrid.draws.recipe import SETTINGS, Features, Recipe
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.model import lattice
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.model.posterior import NEVER
from peoplegrid.predict.arrange import arranged, in_stored_order
from peoplegrid.predict.predictor import Predictor
from peoplegrid.predict.stacking import Mixture
from peoplegrid.predict.store import read_plan, write_plan
from peoplegrid.prepare.prepared import Cells, Labels, Pieces, Prepared, Survey, Unsettled

LABELS = Labels(["rural", "urban"], ["state"], [["east"], ["west"]], ["light"])


def smooth_noise(rng, shape, sigma):
    field = gaussian_filter(rng.standard_normal(shape), sigma)
    return field / field.std()


def make_country(height=120, width=150, seed=0, grid=None, settled=0.25):
    """Cells of 100 m in UTM 31N unless a grid is given, with no survey. The last ten columns are not mapped."""
    grid = grid or Grid(pyproj.CRS(32631).to_wkt(), 500_000.0, 1_000_000.0, 100.0, 100.0, height, width)
    rng, (height, width) = np.random.default_rng(seed), grid.shape
    towns = smooth_noise(rng, grid.shape, 3) + 0.5 * rng.standard_normal(grid.shape)
    row, col = np.nonzero(towns[:, :-10] > np.quantile(towns, 1 - settled))
    cells = Cells(
        row.astype("i4"),
        col.astype("i4"),
        np.exp(towns[row, col] + rng.normal(0, 0.5, len(row))).astype("f4"),
        (towns[row, col] > np.quantile(towns, 1 - settled / 3)).astype("i4"),
        (col < width // 2).astype("i4"),
        smooth_noise(rng, grid.shape, 5)[row, col, None].astype("f4"),
    )
    zeros = np.zeros(height, "i4")
    mapped = Runs(zeros, np.arange(height, dtype="i4"), zeros, zeros + width - 10, np.ones(height))
    return Prepared(LABELS, None, grid, cells, mapped, [])


def block_of(cells, side):
    """Number the square blocks that hold settled cells."""
    return np.unique((cells.row // side).astype(int) * 100_000 + cells.col // side, return_inverse=True)[1]


def make_survey(cells, block, chosen, people, **columns):
    """The blocks `chosen` (rising) as clusters, with `people` given for every cell."""
    inside = np.flatnonzero(np.isin(block, chosen))
    inside = inside[np.argsort(block[inside], kind="stable")]
    cluster = np.searchsorted(chosen, block[inside]).astype("i4")
    pieces = Pieces(**cells.take(inside).arrays(), cluster=cluster, share=np.ones(len(inside)))
    first = np.searchsorted(cluster, np.arange(len(chosen)))
    clusters = {
        "id": [f"c{number}" for number in chosen],
        "count": np.bincount(cluster, people[inside]).astype(int),
        "exposure": np.bincount(cluster, pieces.exposure),
        "type": pieces.type[first],
        "region": pieces.region[first],
        "x": pieces.col[first] * 100.0,
        "y": pieces.row[first] * -100.0,
    }
    return Survey(pd.DataFrame(clusters | columns), pieces)


def make_recipe(cells, draws=200, seed=0, regressors=2, empty=False):
    """Features of `cells` (four groups) and a recipe that uses every part of the generator."""
    rng, n = np.random.default_rng(seed), len(cells.row)

    def normal(mean, sd, *shape):
        return rng.normal(mean, sd, shape).astype("f4")

    features = Features(
        row=cells.row,
        col=cells.col,
        group=(cells.type * 2 + cells.region).astype("i4"),
        offset=np.log(cells.exposure) + 0.2 * cells.covariates[:, 0],
        density_index=cells.covariates[:, 0].clip(-2, 2),
        noise_sd=rng.uniform(0.3, 0.8, n).astype("f4"),
        thinness=normal(0, 0.3, n),
        emptiness=normal(0, 0.2, n),
        bin=rng.integers(0, 32, (n, regressors)).astype("u1"),
    )
    recipe = Recipe(
        group_level=normal(1.5, 0.06, 4, draws) + normal(0, 0.2, 4, 1),
        group_slope=normal(0, 0.03, 4, draws),
        group_emptiness=normal(-0.6, 0.1, 4 * empty, draws),
        group_rows=np.array([[0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 0, 0]], "i4"),
        effect=normal(0, 0.02, 2, regressors, 32, draws),
        noise_sd_ratio=normal(1, 0.04, 2, draws),
        node_key=np.empty(0, np.int64),
        node_value=np.empty((0, draws), "f4"),
        field_sd=normal(0.1, 0.01, 2, 3, draws),
        thin=np.array([normal(-1.8, 0.1, draws), normal(-1, 0.1, draws), normal(1, 0.05, draws)]),
        bank=make_bank(seed, draws),
        settings=np.array((seed, 2, 1, 0, 0), SETTINGS),
    )
    return features, recipe


def unsettled_cells(prepared):
    """Which cells of the grid are mapped and not settled."""
    land, mapped = np.zeros(prepared.grid.shape, bool), prepared.mapped
    for row, start, stop in zip(mapped.row, mapped.start, mapped.stop, strict=True):
        land[row, start:stop] = True
    land[prepared.cells.row, prepared.cells.col] = False
    return land


def with_people_off_the_map(prepared, features, recipe, side):
    """Add squares of unsettled land, most often empty, and a vacancy field. The top row of squares is left out."""
    rng, draws, (row, col) = np.random.default_rng(side), recipe.n_draws, np.nonzero(unsettled_cells(prepared))
    row, col = row[row >= side].astype("i4"), col[row >= side].astype("i4")
    _, first, area = np.unique(row // side * 100_000 + col // side, return_index=True, return_counts=True)
    n, region = len(first), (col[first] < prepared.grid.width // 2).astype("i4")
    covariates = rng.normal(size=(n, 1)).astype("f4")
    squares = Cells(row[first], col[first], area.astype("f4"), np.full(n, 2, "i4"), region, covariates)
    own, other = make_recipe(squares, draws, side, features.bin.shape[1] + 3, empty=True)
    features = replace(features, bin=np.pad(features.bin, [(0, 0), (0, 3)]))  # squares have more regressors
    own = replace(own, density_index=np.zeros(n, "f4"), thinness=np.full(n, NEVER, "f4"))
    emptiness = recipe.group_emptiness if len(recipe.group_emptiness) else np.full((4, draws), NEVER, "f4")
    recipe = replace(
        recipe,
        group_level=np.vstack([recipe.group_level, other.group_level[:2] - 1.5]),
        group_slope=np.vstack([recipe.group_slope, np.zeros((2, draws), "f4")]),
        group_emptiness=np.vstack([emptiness, other.group_emptiness[:2] + 1]),
        group_rows=np.vstack([recipe.group_rows, np.array([[2, 2, 1, 0]] * 2, "i4")]),
        effect=np.concatenate([np.pad(recipe.effect, [(0, 0), (0, 3), (0, 0), (0, 0)]), other.effect[:1]]),
        noise_sd_ratio=np.vstack([recipe.noise_sd_ratio, other.noise_sd_ratio[:1]]),
        field_sd=rng.normal(0.1, 0.01, (5, 3, draws)).astype("f4"),
        settings=np.array((*recipe.settings.item()[:3], 1, 1), SETTINGS),
    )
    prepared = replace(prepared, unsettled=Unsettled(side, squares, ["light"], prepared.mapped))
    return prepared, Features.concatenate([features, own]), recipe


def make_plan(
    folder,
    name="test",
    draws=200,
    seed=0,
    shares=None,
    empty=False,
    square_side=None,
    households=None,
    is_dated=False,
    **country,
):
    """Write a plan to `folder` (a layout's `plan`) and return its country. `country` goes to `make_country`.

    `households` makes them from the country.
    """
    prepared = make_country(seed=seed, **country)
    features, recipe = make_recipe(prepared.cells, draws, seed, empty=empty)
    extrapolated = prepared.cells.covariates[:, 0] > 1.5
    if square_side:
        prepared, features, recipe = with_people_off_the_map(prepared, features, recipe, square_side)
        extrapolated = np.append(extrapolated, prepared.unsettled.squares.covariates[:, 0] > 1.5)
    plan = arranged(name, prepared, features, recipe, extrapolated, shares, by_group=is_dated or bool(households))
    if households:
        rates, group = households(prepared), plan.groups @ [2, 1]
        tables = {name: getattr(rates, name)[group] for name in ("per_person", "per_exposure", "place_people")}
        exposure = in_stored_order(plan, prepared.cells, rates.exposure)
        plan = replace(plan, households=replace(rates, exposure=exposure, **tables))
    write_plan(plan, folder)
    return prepared


def make_members(draws, **country):
    """A country, and two fits to stack. One has vacancy, people off the map and fitted nodes; the other no fields."""
    prepared = make_country(**country)
    cells, rng = prepared.cells, np.random.default_rng(0)
    prepared, features, full = with_people_off_the_map(prepared, *make_recipe(cells, draws, empty=True), 4)
    keys = np.unique(lattice.corners(lattice.LEVEL, 0, cells.row[:60], cells.col[:60])[0])
    full = replace(full, node_key=keys, node_value=rng.normal(0.3, 0.05, (len(keys), draws)).astype("f4"))
    plain_features, plain = make_recipe(cells, draws, seed=1, regressors=5)
    plain = replace(
        plain,
        group_rows=np.array([[0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0]], "i4"),
        noise_sd_ratio=plain.noise_sd_ratio * np.float32([[0.6], [1.2]]),
        field_sd=plain.field_sd[:, :0],
        thin=np.tile(np.float32([[NEVER], [0], [0]]), draws),
        bank=full.bank,
        settings=np.zeros((), SETTINGS),
    )
    plain_features = replace(plain_features, offset=plain_features.offset - 0.3 * cells.covariates[:, 0])
    return prepared, {"plain": (plain_features, plain), "full": (features, full)}


def make_stacked_plan(folder, draws, shares=None, is_dated=False, **country):
    prepared, members = make_members(draws, **country)
    features, recipe = Mixture.of({"plain": 0.3, "full": 0.7}, draws).stack(members)
    plan = arranged("test", prepared, features, recipe, features.density_index > 1.5, shares, by_group=is_dated)
    write_plan(plan, folder)


def change_plan(layout, step, *arguments):
    """Put a results folder's plan through one more step of prediction."""
    write_plan(step(read_plan(layout.plan), *arguments), layout.plan)


def configured(**keys):
    """A config whose files are never opened."""
    return Config(**{"survey": {"path": "survey.csv"}, "exposure": {"path": "exposure.tif"}} | keys)


def fitted(country, survey, /, draws=400, seed=1, threads=2, **keys):
    """A fit in Stan, and its calibrated predictor. `keys` are those of the config."""
    config = configured(**keys)
    spec = specify(config, config.model, replace(country, survey=survey), survey)
    result = fit_model(spec, seed, draws, threads)
    predictor = Predictor.of_map(result.posterior, spec.training.adjust, country, seed)
    predictor = predictor.calibrated(survey, config.model)
    return result, predictor


def totals(predictor, cells, zone=None):
    """Expected people, (zones, draws), where `zone` numbers each cell's. By default, one zone holds them all."""
    zone = np.zeros(len(cells.row), int) if zone is None else zone.astype(int)
    order = np.argsort(zone, kind="stable")
    selection = Selection.by_owner(zone[order], order, np.ones(len(order)), zone.max() + 1)
    return draw_sums(predictor.features(cells), predictor.recipe, selection)
