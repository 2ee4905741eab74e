"""A stack of model variants: each supplies a share of the draws, so that every answer is that of their mixture."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from peoplegrid.draws.recipe import VARIANCE_ROW, Features, Recipe
from peoplegrid.model.lattice import field_and_lattice
from peoplegrid.model.posterior import NEVER

Member = tuple[Features, Recipe]


@dataclass(frozen=True)
class Mixture:
    """Which of its own draws each variant supplies. They follow each other in the order of `chosen`."""

    chosen: dict[str, np.ndarray]

    @classmethod
    def of(cls, weights: dict[str, float], n_draws: int) -> Self:
        """A variant whose weight comes to less than one draw may get none, and is then left out."""
        ends = np.rint(np.cumsum([*weights.values()]) / sum(weights.values()) * n_draws).astype(int)
        parts = np.split(np.random.default_rng(0).permutation(n_draws), ends[:-1])
        return cls({name: np.sort(part) for name, part in zip(weights, parts, strict=True) if len(part)})

    @property
    def shares(self) -> dict[str, float]:
        total = sum(map(len, self.chosen.values()))
        return {name: len(part) / total for name, part in self.chosen.items()}

    def mix(self, tables: dict[str, np.ndarray]) -> np.ndarray:
        """One table from each variant's. The draw is the last axis."""
        return np.concatenate([tables[name][..., part] for name, part in self.chosen.items()], axis=-1)

    def stack(self, members: dict[str, Member]) -> Member:
        """One set of features and one recipe. The members' settled cells and groups are the same, in the same order."""
        # The member that stands for all in the plain features has squares of unsettled land, if any has.
        base = members[max(self.chosen, key=lambda name: (len(members[name][0].row), len(self.chosen[name])))]
        if len(self.chosen) == 1:
            return base
        width = max(features.bin.shape[1] for features, _ in members.values())
        features = {name: _aligned_features(members[name][0], base[0], width) for name in self.chosen}
        in_floats = {name: members[name][1].with_float_effects() for name in self.chosen}
        recipes = _aligned_recipes(in_floats, base[1].with_float_effects())
        first = next(iter(recipes.values()))
        drawn = {
            key: self.mix({name: getattr(recipe, key) for name, recipe in recipes.items()})
            for key in first.arrays().keys() - Recipe.WITHOUT_DRAWS
        }
        return base[0].with_members(list(features.values())), Recipe(
            **first.arrays() | drawn | {"settings": base[1].settings},
            member_first=np.cumsum([0, *map(len, self.chosen.values())]),
            member_settings=np.array([recipe.settings for recipe in recipes.values()]),
        )


def _aligned_features(own: Features, base: Features, width: int) -> Features:
    """A member without people off the map gets the squares of `base`, and leaves them empty in every draw."""
    squares = base.take(slice(len(own.row), None))
    squares = replace(squares, emptiness=np.full_like(squares.emptiness, -3 * NEVER))
    return Features.concatenate([replace(part, bin=_padded(part.bin, (0, width))) for part in (own, squares)])


def _aligned_recipes(recipes: dict[str, Recipe], base: Recipe) -> dict[str, Recipe]:
    """Each recipe with tables of the same shapes and rows as the others'. It still makes the same distribution."""
    n_groups, each = len(base.group_level), recipes.values()
    effect_shape = np.max([recipe.effect.shape for recipe in each], axis=0)
    field_shape = np.max([recipe.field_sd.shape for recipe in each], axis=0)
    keys = np.unique(np.concatenate([recipe.node_key for recipe in each]))
    # Groups share a row of noise only where they share it in every member.
    variance = np.column_stack([_padded(recipe.group_rows[:, VARIANCE_ROW], (n_groups,)) for recipe in each])
    variance_rows, variance_row = np.unique(variance, axis=0, return_inverse=True)
    group_rows = base.group_rows.copy()
    group_rows[:, VARIANCE_ROW] = variance_row.ravel()
    may_be_empty = any(len(recipe.group_emptiness) for recipe in each)
    thinnest = max(each, key=lambda recipe: recipe.thin[0].mean())

    def with_off_map_rows(table: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.vstack([table, others[len(table) :]])

    aligned = {}
    for number, (name, recipe) in enumerate(recipes.items()):
        emptiness, field_sd, thin = recipe.group_emptiness, _padded(recipe.field_sd, field_shape), recipe.thin
        if may_be_empty and not len(emptiness):
            emptiness = np.full_like(recipe.group_level, NEVER)
        if (thin[0] <= NEVER).all():  # the cells' intervals take the factor of thin patches from all draws
            thin = np.vstack([thin[:1], thinnest.thin[1:]])
        rng = np.random.default_rng([int(recipe.settings["seed"]), 9, number])
        nodes = field_sd[field_and_lattice(keys)] * rng.standard_normal((len(keys), recipe.n_draws), np.float32)
        nodes[np.searchsorted(keys, recipe.node_key)] = recipe.node_value
        aligned[name] = replace(
            recipe,
            group_level=with_off_map_rows(recipe.group_level, base.group_level),
            group_slope=with_off_map_rows(recipe.group_slope, base.group_slope),
            group_emptiness=with_off_map_rows(emptiness, base.group_emptiness),
            group_rows=group_rows,
            effect=_padded(recipe.effect, effect_shape),
            noise_sd_ratio=recipe.noise_sd_ratio[variance_rows[:, number]],
            node_key=keys,
            node_value=nodes,
            field_sd=field_sd,
            thin=thin,
        )
    return aligned


def _padded(table: np.ndarray, shape: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """With zeros at the end of each axis that is shorter than in `shape`."""
    return np.pad(table, [(0, max(0, wanted - own)) for wanted, own in zip(shape, table.shape, strict=True)])
