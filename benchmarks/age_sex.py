"""Coverage and error of age-sex shares over repeated surveys of simulated countries.

    python -m benchmarks.age_sex [--surveys 24] [--clusters 300]

The truth is nothing like the model: pyramids come from stable populations with local growth and mortality, men move
to towns, ages are heaped, places have heavy-tailed quirks, and people live in households of like ages. Zones are given
their true totals, so that only the shares are tested.
"""

import logging
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from benchmarks.common import command_line
from peoplegrid.age_sex.bands import OPEN, Band, Shares, deal, select
from peoplegrid.age_sex.fit import fit_shares
from peoplegrid.age_sex.gradients import Gradients
from peoplegrid.age_sex.places import totals
from peoplegrid.config.age_sex import AgeSex
from peoplegrid.geo.grid import Grid
from peoplegrid.prepare.prepared import Cells, Labels, Pieces, Prepared, Survey

STARTS = [0, 1, *range(5, 81, 5)]
BANDS = [Band(sex, *ages) for sex in "fm" for ages in pairwise([*STARTS, OPEN])]
SIDE, REGION, DISTRICT, WARD = 96, 32, 16, 4  # cells across; a cell is one enumeration area
THIN, THIN_CLUSTERS = (0, 4, 8), 3  # regions that the survey barely reaches
GROUPS = ["under5", "f15_49", "65plus", "m", "f0"]


@dataclass(frozen=True)
class Country:
    labels: Labels
    cells: Cells
    counts: np.ndarray  # (cells, bands)

    def squares(self, side: int) -> np.ndarray:
        return self.cells.row // side * (SIDE // side) + self.cells.col // side


def simulate(rng: np.random.Generator) -> Country:
    row, col = np.divmod(np.arange(SIDE**2, dtype=np.int32), SIDE)

    def field(scale: float) -> np.ndarray:
        values = gaussian_filter(rng.standard_normal((SIDE, SIDE)), scale).ravel()
        return (values - values.mean()) / values.std()

    def quirk(side: int) -> np.ndarray:
        return rng.standard_t(4, (SIDE // side,) * 2)[row // side, col // side].clip(-5, 5)

    kind = np.digitize(field(3), [0.4, 1.3]).astype(np.int32)
    growth = 0.026 - 0.005 * kind + 0.004 * field(14) + 0.002 * (quirk(REGION) + quirk(DISTRICT) + field(2) + quirk(1))
    frailty = np.exp(0.25 * field(10) - 0.1 * kind)[:, None, None]
    age, male = np.arange(100) + 0.5, np.array([0, 1])[:, None]
    hazard = 0.06 * np.exp(-age) + 0.003 + 0.00008 * np.exp(0.09 * age) * (1 + 0.3 * male)
    years = np.exp(-growth[:, None, None] * age - frailty * hazard.cumsum(axis=1))
    workers = 0.2 * kind - 0.1 + 0.1 * field(5) + 0.08 * quirk(1)
    years *= np.exp(workers[:, None, None] * (0.3 + male) * np.exp(-0.5 * ((age - 28) / 8) ** 2))
    years *= 1 + np.exp(0.4 * quirk(REGION))[:, None, None] * ((np.arange(100) % 10 == 0) & (age > 20))
    shares = np.add.reduceat(years, STARTS, axis=2).reshape(SIDE**2, -1)
    shares /= shares.sum(axis=1, keepdims=True)
    people = np.rint(150 * 1.5**kind * rng.lognormal(0, 0.5, SIDE**2)).astype(int) + 5
    twins = rng.binomial(people // 2, 0.15)  # pairs in a household who fall in one band
    counts = rng.multinomial(people - 2 * twins, shares) + 2 * rng.multinomial(twins, shares)

    across = SIDE // DISTRICT
    paths = [
        [f"R{r * DISTRICT // REGION * (SIDE // REGION) + c * DISTRICT // REGION}", f"D{r * across + c}"]
        for r in range(across)
        for c in range(across)
    ]
    exposure = (people / 5 * rng.lognormal(0, 0.3, SIDE**2)).astype(np.float32)
    cells = Cells(row, col, exposure, kind, row // DISTRICT * across + col // DISTRICT, np.empty((SIDE**2, 0)))
    return Country(Labels(["rural", "town", "city"], ["region", "district"], paths, []), cells, counts)


def survey(country: Country, size: int, rng: np.random.Generator) -> tuple[Prepared, np.ndarray]:
    """Clusters picked systematically in proportion to exposure within regions, and their counts by band."""
    region, cells = country.squares(REGION), country.cells
    picked, weight = [], []
    for code in range(region.max() + 1):
        n = THIN_CLUSTERS if code in THIN else (size - THIN_CLUSTERS * len(THIN)) // (region.max() + 1 - len(THIN))
        chance = np.where(region == code, cells.exposure.astype(float), 0)
        chance /= chance.sum()
        order = rng.permutation(len(chance))
        picked.append(order[np.searchsorted(chance[order].cumsum(), (np.arange(n) + rng.random()) / n)])
        weight.append(1 / (n * chance[picked[-1]]))
    counts, taken = country.counts[np.concatenate(picked)], cells.take(np.concatenate(picked))
    grid = Grid("EPSG:32631", 0, 0, 1000, 1000, SIDE, SIDE)
    x, y = grid.centre(taken.row, taken.col)
    clusters = pd.DataFrame({"count": counts.sum(axis=1), "weight": np.concatenate(weight), "x": x, "y": y})
    clusters = clusters.assign(
        id=clusters.index.astype(str), exposure=taken.exposure, type=taken.type, region=taken.region
    )
    pieces = Pieces(**taken.arrays(), cluster=np.arange(len(x)), share=np.ones(len(x)))
    return Prepared(country.labels, Survey(clusters, pieces), grid, cells, None, []), counts


def zone_draws(
    country: Country, shares: Shares, gradients: Gradients | None, zone: np.ndarray, chosen: np.ndarray, key: int
) -> np.ndarray:
    """(groups, draws) people of the cells that `zone` selects, given their true total."""
    cells, tilts = country.cells.take(zone), np.ones((1, len(BANDS)))
    tract = np.zeros(len(cells.row), int)
    if gradients:
        tract, tilts = gradients.tracts.of(cells.type, cells.region, cells.row, cells.col), gradients.tilt
    pairs, group = np.unique([shares.unit(cells.type, cells.region), tract], axis=1, return_inverse=True)
    shares, groups = replace(shares, units=pairs[0], tilt=tilts[pairs[1]]), np.arange(pairs.shape[1])
    expected = np.outer(np.bincount(group.ravel(), country.counts[zone].sum(axis=1)), np.ones(shares.draws))
    odds = shares.by_band(groups, expected) * shares.departure(groups, expected, [key])
    return deal(chosen, odds, expected.sum(axis=0), [key])


def score(seed: int, size: int, settings: AgeSex) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One survey's coverage of zones, and its squared errors in thin regions."""
    rng, depth = np.random.default_rng(seed), 2 if settings.level == "district" else 1
    country = simulate(rng)
    prepared, counts = survey(country, size, rng)
    fitted = fit_shares(prepared, BANDS, counts, settings, depth=depth, draws=1000, seed=seed, threads=1)
    logging.info("%s", fitted.diagnostics)
    shares = Shares(BANDS, [], 1000, fitted.units, fitted.values, fitted.local)
    chosen, rows = np.array([select(BANDS, group) for group in GROUPS]), []
    for name, side in {"cluster": 1, "ward": WARD, "district": DISTRICT, "region": REGION, "nation": SIDE}.items():
        square = country.squares(side)
        for code in rng.permutation(square.max() + 1)[:100]:
            draws = zone_draws(country, shares, fitted.gradients, square == code, chosen, code)
            truth = chosen @ country.counts[square == code].sum(axis=0)
            # Ties are broken at random, or small counts would be covered too often whatever the model.
            rank = (draws < truth[:, None]).mean(axis=1) + rng.random() * (draws == truth[:, None]).mean(axis=1)
            rows += [(name, group, abs(at - 0.5) < 0.475) for group, at in zip(GROUPS, rank, strict=True)]

    region, clusters, errors = country.squares(REGION), prepared.survey.clusters, []
    sampled = np.array([int(country.labels.regions[code][0][1:]) for code in clusters["region"]])
    raw, bands = totals(sampled, counts * clusters[["weight"]].to_numpy()), np.eye(len(BANDS), dtype=bool)
    for code in THIN:
        truth = country.counts[region == code].sum(axis=0)
        for name, people in {
            "raw": raw[code],
            "model": zone_draws(country, shares, fitted.gradients, region == code, bands, 0).mean(1),
        }.items():
            error = people / people.sum() - truth / truth.sum()
            errors.append((name, (error**2).sum(), *(chosen @ error) ** 2))
    return (
        pd.DataFrame(rows, columns=["zone", "group", "covered"]),
        pd.DataFrame(errors, columns=["estimate", "all bands", *GROUPS]),
    )


def main() -> None:
    parser = command_line(__doc__)
    parser.add_argument("--surveys", type=int, default=24)
    parser.add_argument("--clusters", type=int, default=300)
    parser.add_argument("--level", choices=["region", "district"], default="region")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    scored = [score(seed, args.clusters, AgeSex(level=args.level)) for seed in range(1, args.surveys + 1)]
    covered, errors = (pd.concat(frames) for frames in zip(*scored, strict=True))
    print("Coverage of 95% intervals, %")
    print((100 * covered.pivot_table("covered", "zone", "group", sort=False)).round(1).to_string())
    print(f"\nSquared error of shares in regions with {THIN_CLUSTERS} clusters, model over raw")
    mean = errors.groupby("estimate").mean()
    print((mean.loc["model"] / mean.loc["raw"]).round(2).to_string())


if __name__ == "__main__":
    main()
