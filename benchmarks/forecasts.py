"""Back-tests of forecasts against the censuses of Brazil and Sri Lanka, and the cost of asking for many years.

    python -m benchmarks.forecasts FOLDER [--parts brazil sri_lanka children drift graduation speed] [--surveys 4]

Brazil has no exposure, so each municipality is one cell of a made-up grid, near its true place. Its census of 2010 is
given as known totals and as a table of shares, and the map is made and queried as any other.
"""

import time
from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from scipy.optimize import minimize

from benchmarks.censuses import census_config, units
from benchmarks.common import DATA, command_line, mapped, opened, written
from peoplegrid.age_sex.bands import OPEN, Band
from peoplegrid.age_sex.graduation import LOCAL_SLOPE_SD, people_in, single_years
from peoplegrid.age_sex.groups import Ages
from peoplegrid.age_sex.stage import fit_age_sex
from peoplegrid.draws.noise import make_bank
from peoplegrid.forecast.drift import DECAY, Drift, Scales, mean_one
from peoplegrid.model.fit import fit
from peoplegrid.prepare.stage import prepare

BRAZIL_DATES, SRI_LANKA_DATES = ("2010-08-01", "2022-08-01"), ("2012-03-20", "2024-12-19")
YEARS = {"brazil": 12, "sri_lanka": 12.75}
STARTS_2022 = [0, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, OPEN]
BANDS_2022 = [Band(sex, *ages) for sex in "fm" for ages in pairwise(STARTS_2022)]
CELL = 0.1  # degrees
QUICK = {"model": {"method": "approximate"}, "validation": {"folds": 0}}


def scores(truth, mean, lower, upper):
    """The error and the interval score are sums over zones, as shares of their people."""
    truth, mean, lower, upper = (np.asarray(column, float) for column in (truth, mean, lower, upper))
    missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return {
        "error": np.abs(mean - truth).sum() / truth.sum(),
        "bias": mean.sum() / truth.sum() - 1,
        "coverage": np.mean(missed == 0),
        "interval score": (upper - lower + 40 * missed).sum() / truth.sum(),
    }


def score_table(truth, table):
    return scores(truth, table["mean"], table["q025"], table["q975"])


def with_ages(folder, content):
    """The results of a config that has age and sex. Fits that the folder already holds are kept."""
    config, layout = opened(written(folder, content))
    if not layout.model.exists():
        prepare(config, layout, 1)
        fit(config, layout, 1)
    if not layout.age_sex.exists():
        fit_age_sex(config, layout, 1)
    return mapped(folder, content, 1)


def rates(country):
    tables = ("mortality", "fertility")
    return {name: {"path": str(DATA / "wpp" / f"{name}.parquet"), "where": {"name": country}} for name in tables}


def municipalities():
    """Those of 2010, each in the free cell that is nearest to it."""
    table = pd.read_parquet(DATA / "brazil" / "municipalities.parquet").dropna(subset="population_2010")
    table = table.astype({name: float for name in table if name.endswith(("_2010", "_2022"))})
    steps = sorted(((i, j) for i in range(-9, 10) for j in range(-9, 10)), key=lambda step: np.hypot(*step))
    taken = {}
    for row, col in zip((6 - table.lat) // CELL, (table.lon + 75) // CELL, strict=True):
        taken[next(cell for i, j in steps if (cell := (int(row) + i, int(col) + j)) not in taken)] = True
    row, col = np.array(list(taken)).T
    shapes = shapely.box(-75 + CELL * col, 6 - CELL * (row + 1), -75 + CELL * (col + 1), 6 - CELL * row)
    table = gpd.GeoDataFrame(table.assign(row=row, col=col, municipality=table.id), geometry=shapes, crs=4326)
    counted = table[[f"{band.sex}{band.start}_2022" for band in BANDS_2022]].fillna(0)
    # Small cells were suppressed, so the bands are scaled to the total, and scored only where they nearly reach it.
    reached = counted.sum(axis=1) / table.population_2022
    table[[band.name for band in BANDS_2022]] = counted.div(reached, axis=0).to_numpy()
    table["under5"], table["60plus"] = table.f0_4 + table.m0_4, table.filter(regex="^[fm](60_69|70plus)$").sum(axis=1)
    return table.assign(all=table.population_2022, is_scored=reached >= 0.97)


def brazil_results(folder, table, cohorts=True):
    folder.mkdir(parents=True, exist_ok=True)
    exposure = np.zeros((410, 440), np.float32)
    # Every cell is scaled to its count, so the exposure only has to be something that can be fitted.
    exposure[table.row, table.col] = table.population_2010 * np.random.default_rng(0).lognormal(-1, 0.4, len(table))
    profile = {"crs": 4326, "transform": rasterio.Affine(CELL, 0, -75, 0, -CELL, 6), "dtype": "float32"}
    with rasterio.open(folder / "exposure.tif", "w", "GTiff", 440, 410, 1, **profile) as raster:
        raster.write(exposure, 1)
    table[["municipality", "population_2010", "geometry"]].to_file(folder / "census.gpkg")
    ages = table.set_index("municipality").filter(regex=r"^[fm]\d+_2010$").fillna(0)
    ages.rename(columns=lambda name: name.removesuffix("_2010")).to_csv(folder / "ages.csv")
    pd.DataFrame({"date": BRAZIL_DATES[1:], "population": table["all"].sum()}).to_csv(folder / "total.csv", index=False)
    projection = dict(zip(("surveyed", "target"), BRAZIL_DATES, strict=True)) | {"totals": {"path": "total.csv"}}
    content = QUICK | {
        "model": {"method": "approximate", "spatial": False},
        "exposure": {"path": "exposure.tif"},
        "regions": {"path": "census.gpkg", "levels": ["municipality"]},
        "known_totals": {"path": "census.gpkg", "id": "municipality", "count": "population_2010"},
        "age_sex": {"kind": "shares", "path": "ages.csv", "table_error": 0.01, "groups": []},
        "projection": projection | (rates("Brazil") if cohorts else {}),
        "predict": {"draws": 400},
    }
    return with_ages(folder, content)


def score_brazil(results, table):
    scored, rows, names = table[table.is_scored], {}, [band.name for band in BANDS_2022]
    groups = ["all", "under5", "60plus"]
    for level in ("municipality", "state"):
        truth = scored.groupby(level, sort=False)[groups].sum()
        found = results.aggregate(scored[[level, "geometry"]], id=level, group=groups)
        rows |= {(level, group): score_table(truth[group], found[found.group == group]) for group in groups}
    found = results.aggregate(scored[["municipality", "geometry"]], id="municipality", group=names)
    rows["municipality", "each band"] = score_table(scored[names].to_numpy().ravel(), found)
    return pd.DataFrame(rows).T


def brazil(folder, _):
    table = municipalities()
    made = {
        name: score_brazil(brazil_results(folder, table, name == "cohorts"), table) for name in ("fixed", "cohorts")
    }
    return pd.concat(made)


def sri_lanka_results(folder, survey, year, **keys):
    """From one of the ten surveys, with its people and ages as counted in 2012 or 2024."""
    content, table = census_config("sri_lanka", survey, folder) | QUICK, units("sri_lanka")
    ages = table.filter(regex=f"^age.*_{year}$").rename(columns=lambda name: name.removesuffix(f"_{year}")).fillna(0)
    clusters = table[["id", "geometry"]].assign(population=table[f"population_{year}"], **ages)
    clusters[clusters.id.isin(gpd.read_file(content["survey"]["path"]).id)].to_file(content["survey"]["path"])
    return with_ages(folder, content | {"age_sex": {"groups": []}, "predict": {"draws": 400}} | keys)


def sri_lanka_truth():
    table = units("sri_lanka")
    table = table.assign(all=table.population_2024, under15=table.age0_14_2024)
    table["60plus"] = table.age60_64_2024 + table.age65_plus_2024
    return {
        level: table[[level, "all", "under15", "60plus", "geometry"]].dissolve(level, "sum")
        for level in ("dsd", "district")
    }


def score_sri_lanka(results, truth):
    rows, groups = {}, ["all", "under15", "60plus"]
    for level, zones in truth.items():
        found = results.aggregate(zones[["geometry"]].reset_index(), id=level, group=groups)
        rows |= {(level, group): score_table(zones[group], found[found.group == group]) for group in groups}
    return pd.DataFrame(rows).T


def over_surveys(folder, surveys, year, **keys):
    truth = sri_lanka_truth()
    made = [score_sri_lanka(sri_lanka_results(folder / str(n), n, year, **keys), truth) for n in range(1, surveys + 1)]
    return sum(made) / surveys


def sri_lanka_projection():
    dates = dict(zip(("surveyed", "target"), SRI_LANKA_DATES, strict=True))
    return dates | {"growth": {"mean": 0.007, "sd": 0.003}} | rates("Sri Lanka")


def sri_lanka(folder, surveys):
    return over_surveys(folder, surveys, 2012, projection=sri_lanka_projection())


def children(folder, surveys):
    return over_surveys(folder, surveys, 2024)


def two_censuses():
    """For each country: its smallest areas with a row, a column and both counts; and the levels above them."""
    lanka = units("sri_lanka")
    lanka = lanka[(lanka.population_2012 > 0) & (lanka.population_2024 > 0)]
    west, south = shapely.bounds(shapely.centroid(lanka.geometry.to_crs(32644).to_numpy()))[:, :2].T
    lanka = lanka.assign(row=((south - south.min()) // 100).astype(int), col=((west - west.min()) // 100).astype(int))
    lanka = lanka.assign(then=lanka.population_2012, now=lanka.population_2024)
    table = municipalities().eval("then = population_2010").eval("now = population_2022")
    return {
        "brazil": (table, ["id", "immediate_region", "intermediate_region", "state"]),
        "sri_lanka": (lanka, ["id", "dsd", "district"]),
    }


def drift_draws(table, levels, local_sd, decay, most=600):
    """For each level, some zones' true departure from the nation's growth, and draws of it for one year."""
    people, rng, made = table["then"].to_numpy(float), np.random.default_rng(0), {}
    model = Drift(Scales.of(local_sd, people.sum(), decay), table.row.to_numpy(), table.col.to_numpy(), people, BANK)
    for level in levels:
        zones = list(table.reset_index().groupby(level).indices.values())
        zones = [zones[number] for number in rng.permutation(len(zones))[:most]]
        truth = [table["now"].to_numpy()[cell].sum() / people[cell].sum() for cell in zones]
        free = np.sqrt([1 - people[cell].sum() / people.sum() for cell in zones])[:, None]
        draws = free * [model.yearly(cell, np.ones(len(cell)), people.sum(), rng) for cell in zones]
        made[level] = np.array(truth) * people.sum() / table["now"].sum(), draws
    return made


def drift_scores(name, census, local_sd, decay):
    rows = {}
    for level, (truth, draws) in drift_draws(*census, local_sd, decay).items():
        lower, upper = np.quantile(mean_one(YEARS[name] * draws), [0.025, 0.975], axis=1)
        rows[level] = scores(truth, np.ones(len(truth)), lower, upper)
    return pd.DataFrame(rows).T


def drift(*_):
    """The scales that give each census its best interval scores, and how each pair does on both censuses."""
    censuses, settings = two_censuses(), {}
    for names in (["brazil"], ["sri_lanka"], list(censuses)):

        def loss(x, names=names):
            tables = [drift_scores(name, censuses[name], x[0] / 100, x[1]) for name in names]
            return np.mean([np.log(table["interval score"]).mean() for table in tables])

        start = {"initial_simplex": [[1, 0.1], [1.2, 0.1], [1, 0.02]], "xatol": 0.02, "fatol": 0.01}
        best = minimize(loss, [1, 0.1], method="Nelder-Mead", options=start).x
        settings[f"from {' and '.join(names)}: sd {best[0]:.2f}%, decay {best[1]:.2f}"] = best[0] / 100, best[1]
    settings["the defaults"] = 0.01, DECAY
    made = {
        (label, name): drift_scores(name, censuses[name], *pair)
        for label, pair in settings.items()
        for name in censuses
    }
    return pd.concat(made)[["coverage", "interval score"]]


def graduation(*_):
    """Brazil's five-year bands of 2010 are merged into wider ones, and the under-fives are graduated from those."""
    table, rng, rows = municipalities(), np.random.default_rng(0), {}
    starts = np.arange(0, 81, 5)
    people = sum(table[[f"{sex}{start}_2010" for start in starts]].fillna(0).to_numpy() for sex in "fm")
    for width in (10, 15):
        edges = list(range(0, 76, width))
        bands = [Band("", *ages) for ages in zip(edges, [*edges[1:], OPEN], strict=True)]
        merged = np.add.reduceat(people, np.array(edges) // 5, axis=1)
        ages = single_years(bands, np.outer(merged.sum(axis=0), np.ones(400)), 1)
        young, rest = people_in([Ages("", 0, 60), Ages("", 60, 12 * width)], ages, 1)
        odds = young / rest * np.exp(LOCAL_SLOPE_SD * width / 2 * rng.standard_normal((len(table), 400)))
        draws = rng.binomial(merged[:, :1].astype(int), odds / (1 + odds))
        rows[f"from bands of {width} years"] = scores(
            people[:, 0], draws.mean(1), *np.quantile(draws, [0.025, 0.975], axis=1)
        )
    return pd.DataFrame(rows).T


def speed(folder, _):
    """CPU seconds for 1,000 of Sri Lanka's GN divisions, the least of three times."""
    results = sri_lanka_results(folder.with_name("sri_lanka") / "1", 1, 2012, projection=sri_lanka_projection())
    zones, rows = units("sri_lanka")[["id", "geometry"]].sample(1000, random_state=0), {}
    for group in ("all", "under5", "6_59m"):
        times = {"one year": [], "ten years": []}
        for label, year in [("one year", 2026), ("ten years", range(2026, 2036))] * 3:
            start = time.process_time()
            results.aggregate(zones, id="id", group=group, year=year)
            times[label].append(time.process_time() - start)
        rows[group] = {label: min(taken) for label, taken in times.items()}
    return pd.DataFrame(rows).T.eval("ratio = `ten years` / `one year`")


BANK = make_bank(1, 400)
PARTS = {part.__name__: part for part in (brazil, sri_lanka, children, drift, graduation, speed)}


def main():
    parser = command_line(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--surveys", type=int, default=4)
    args = parser.parse_args()
    for name in args.parts:
        print(f"\n# {name}\n{PARTS[name](args.folder.resolve() / name, args.surveys).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
