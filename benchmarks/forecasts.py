"""Back-tests of forecasts against the censuses of Brazil, Sri Lanka and the Philippines, and the cost of many years.

    python -m benchmarks.forecasts FOLDER [--parts brazil sri_lanka children villages drift graduation speed]

Brazil and the Philippines have no exposure, so each municipality or barangay is one cell of a made-up grid, near its
true place. The earlier census is given as known totals, and the map is made and queried as any other.
"""

import time
from dataclasses import replace
from functools import cache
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
from peoplegrid.config.model import Projection
from peoplegrid.draws.noise import make_bank
from peoplegrid.draws.summaries import quantile
from peoplegrid.forecast.drift import LEARNED, TYPICAL, TYPICAL_YEARS, USUAL_SD, Drift, Scales, mean_one
from peoplegrid.model.fit import fit
from peoplegrid.predict.earlier_formats import RATE_ONLY
from peoplegrid.prepare.stage import prepare

DATES = {
    "brazil": {"surveyed": "2010-08-01", "target": "2022-08-01"},
    "sri_lanka": {"surveyed": "2012-03-20", "target": "2024-12-19"},
    "philippines": {"surveyed": "2015-08-01", "target": "2020-05-01"},
}
LEVELS = {
    "brazil": ["id", "immediate_region", "intermediate_region", "state"],
    "sri_lanka": ["id", "dsd", "district"],
    "philippines": ["id", "municipality", "province", "region"],
}
SIZES = [0, 250, 1000, 5000, np.inf]  # people at the earlier census, by which the smallest areas are also scored
STARTS_2022 = [0, 5, 10, 15, 20, 25, 30, 40, 50, 60, 70, OPEN]
BANDS_2022 = [Band(sex, *ages) for sex in "fm" for ages in pairwise(STARTS_2022)]
CELL = {"brazil": 0.1, "philippines": 0.005}  # degrees
DRAWS = 400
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


def in_free_cells(table, cell):
    """Each point gets the row, column and outline of the nearest free cell of a grid that starts at 180° W, 90° N."""
    steps = sorted(((i, j) for i in range(-40, 41) for j in range(-40, 41)), key=lambda step: np.hypot(*step))
    taken = {}
    for row, col in zip((90 - table.lat) // cell, (table.lon + 180) // cell, strict=True):
        taken[next(place for i, j in steps if (place := (int(row) + i, int(col) + j)) not in taken)] = True
    row, col = np.array(list(taken)).T
    shapes = shapely.box(cell * col - 180, 90 - cell * (row + 1), cell * (col + 1) - 180, 90 - cell * row)
    return gpd.GeoDataFrame(table.assign(row=row, col=col), geometry=shapes, crs=4326)


def made_up_exposure(folder, table, cell):
    """Every cell is scaled to its count, so the exposure only has to be something that can be fitted."""
    row, col = table.row - table.row.min(), table.col - table.col.min()
    exposure = np.zeros((row.max() + 1, col.max() + 1), np.float32)
    exposure[row, col] = table["then"] * np.random.default_rng(0).lognormal(-1, 0.4, len(table))
    west, _, _, north = table.total_bounds
    profile = {"crs": 4326, "transform": rasterio.Affine(cell, 0, west, 0, -cell, north), "dtype": "float32"}
    with rasterio.open(folder / "exposure.tif", "w", "GTiff", *exposure.shape[::-1], 1, **profile) as raster:
        raster.write(exposure, 1)
    return {"path": "exposure.tif"}


def from_census(folder, name, table):
    """The config of a forecast from the earlier census as known totals, which is told the later national total."""
    folder.mkdir(parents=True, exist_ok=True)
    table[["id", "then", "geometry"]].to_file(folder / "census.gpkg")
    total = pd.DataFrame({"date": [DATES[name]["target"]], "population": table["now"].sum()})
    total.to_csv(folder / "total.csv", index=False)
    if name in CELL:
        inputs = {"exposure": made_up_exposure(folder, table, CELL[name])}
    else:
        inputs = {"exposure": census_config(name, 1, folder)["exposure"], "grid": {"boundary": {"path": "census.gpkg"}}}
    inputs |= QUICK
    return inputs | {
        "model": {"method": "approximate", "spatial": False},
        "known_totals": {"path": "census.gpkg", "id": "id", "count": "then"},
        "projection": DATES[name] | {"totals": {"path": "total.csv"}},
        "predict": {"draws": DRAWS},
    }


def municipalities():
    """Those of 2010."""
    table = pd.read_parquet(DATA / "brazil" / "municipalities.parquet").dropna(subset="population_2010")
    table = table.astype({name: float for name in table if name.endswith(("_2010", "_2022"))})
    table = table.assign(municipality=table.id, then=table.population_2010, now=table.population_2022)
    table = in_free_cells(table, CELL["brazil"])
    counted = table[[f"{band.sex}{band.start}_2022" for band in BANDS_2022]].fillna(0)
    # Small cells were suppressed, so the bands are scaled to the total, and scored only where they nearly reach it.
    reached = counted.sum(axis=1) / table.population_2022
    table[[band.name for band in BANDS_2022]] = counted.div(reached, axis=0).to_numpy()
    table["under5"], table["60plus"] = table.f0_4 + table.m0_4, table.filter(regex="^[fm](60_69|70plus)$").sum(axis=1)
    return table.assign(all=table.population_2022, is_scored=reached >= 0.97)


def brazil_results(folder, table, cohorts=True):
    content = from_census(folder, "brazil", table)
    ages = table.set_index("id").filter(regex=r"^[fm]\d+_2010$").fillna(0)
    ages.rename(columns=lambda name: name.removesuffix("_2010")).to_csv(folder / "ages.csv")
    content["regions"] = {"path": "census.gpkg", "levels": ["id"]}
    content["age_sex"] = {"kind": "shares", "path": "ages.csv", "table_error": 0.01, "groups": []}
    content["projection"] |= rates("Brazil") if cohorts else {}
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
    return with_ages(folder, content | {"age_sex": {"groups": []}, "predict": {"draws": DRAWS}} | keys)


def sri_lanka_truth():
    """The census of 2024 in a sample of the GN divisions, and at the levels above them."""
    table = units("sri_lanka")
    table = table.assign(all=table.population_2024, under15=table.age0_14_2024)
    table["60plus"] = table.age60_64_2024 + table.age65_plus_2024
    levels = {"id": table.dropna(subset="60plus").sample(1000, random_state=0), "dsd": table, "district": table}
    return {
        level: zones[[level, "all", "under15", "60plus", "geometry"]].dissolve(level, "sum")
        for level, zones in levels.items()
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
    return DATES["sri_lanka"] | {"growth": {"mean": 0.007, "sd": 0.003}} | rates("Sri Lanka")


def sri_lanka(folder, surveys):
    return over_surveys(folder, surveys, 2012, projection=sri_lanka_projection())


def children(folder, surveys):
    return over_surveys(folder, surveys, 2024)


def without_overlaps(table):
    """Known totals may not overlap, so land that two areas claim goes to the smaller."""
    shapes = shapely.make_valid(table.geometry.to_numpy())
    area = shapely.area(shapes)
    larger, smaller = shapely.STRtree(shapes).query(shapes, "intersects")
    shared = shapely.area(shapely.intersection(shapes[larger], shapes[smaller]))
    overlaps = (area[larger] > area[smaller]) & (shared > 0.001 * area[smaller])
    for one, other in zip(larger[overlaps], smaller[overlaps], strict=True):
        shapes[one] = shapes[one].difference(shapes[other])
    return table.set_geometry(shapes, crs=table.crs)


@cache
def smallest_areas(name):
    """Those that had people at the earlier census, with an outline, a row, a column and the counts `then` and `now`."""
    if name == "brazil":
        return municipalities()
    if name == "philippines":
        table = pd.read_parquet(DATA / "philippines" / "barangays.parquet").query("population_2015 > 0")
        counts = {"then": table.population_2015.astype(float), "now": table.population_2020.astype(float)}
        return in_free_cells(table.assign(id=table.psgc, **counts), CELL[name])
    table = without_overlaps(units("sri_lanka").query("population_2012 > 0 and population_2024 > 0"))
    west, south = shapely.bounds(shapely.centroid(table.geometry.to_crs(32644).to_numpy()))[:, :2].T
    table = table.assign(row=((south - south.min()) // 100).astype(int), col=((west - west.min()) // 100).astype(int))
    return table.assign(then=table.population_2012.astype(float), now=table.population_2024.astype(float))


def score_levels(results, name):
    """The scores at each level of a census, and those of its smallest areas by size."""
    table, rows = smallest_areas(name), {}
    for level in LEVELS[name]:
        truth = table.groupby(level, sort=False)[["then", "now"]].sum().reset_index()
        found = results.aggregate(table[[level, "geometry"]], id=level)
        parts = {level: truth}
        if level == "id":
            parts |= {f"id, {size}": own for size, own in truth.groupby(pd.cut(truth["then"], SIZES), observed=True)}
        for label, own in parts.items():
            rows[label] = {"zones": len(own)} | score_table(own["now"], found.iloc[own.index])
    return pd.DataFrame(rows).T


def villages(folder, _):
    """Each census is forecast from the one before. The national total is known, so the intervals are those of drift."""
    made = {}
    for name in DATES:
        results = mapped(folder / name, from_census(folder / name, name, smallest_areas(name)), 1)
        made[name] = score_levels(results, name)
    return pd.concat(made)


def scales_with(rate, shift, own, people=np.inf):
    """Scales with exactly these sds of `Mix`, whatever `local_sd` they amount to."""
    usual = Scales.of(USUAL_SD, people)
    ones = np.ones(len(usual.size))
    return replace(usual, rate=rate**2 * ones, shift=shift**2 * ones, own=np.array(own**2))


@cache
def unit_drift(name, level, most=2000):
    """Some zones' true departure from the nation's log growth; and (3, zones, draws) for a unit of each sd of `Mix`."""
    table = smallest_areas(name).reset_index()
    then, now = table["then"].to_numpy(), table["now"].to_numpy()
    zones = list(table.groupby(level).indices.values())
    zones = [zones[number] for number in np.random.default_rng(0).permutation(len(zones))[:most]]
    before, after = (np.array([count[cell].sum() / count.sum() for cell in zones]) for count in (then, now))
    dates, draws = Projection(**DATES[name], growth={"mean": 0, "sd": 0}), []
    for sds in np.eye(3):
        scales, rng = scales_with(*sds, then.sum()), np.random.default_rng(1)
        model = Drift(scales, table.row.to_numpy(), table.col.to_numpy(), then, BANK)
        reach = np.array(scales.reach(dates.target - dates.surveyed))
        draws.append([reach @ model.draw(cell, np.ones(len(cell)), then.sum(), rng) for cell in zones])
    truth = np.log(np.maximum(after, 0.5 / now.sum()) / before)
    return truth, (np.sqrt(1 - before)[:, None] * draws).astype(np.float32)


def drift_scores(name, sds):
    """The interval score is of log people, so that a village counts as much as a town."""
    rows = {}
    for level in LEVELS[name]:
        truth, draws = unit_drift(name, level)
        ordered = np.sort(mean_one(np.tensordot(np.float32(sds), draws, 1)), axis=1)
        lower, upper = (np.log(quantile(ordered, tail)) for tail in (0.025, 0.975))
        missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
        score = np.mean(upper - lower + 40 * missed)
        rows[level] = {"zones": len(truth), "coverage": np.mean(missed == 0), "interval score": score}
    return pd.DataFrame(rows).T


def best_sds(names):
    """The sds of `Mix` that minimise the mean log interval score over the levels of these censuses."""

    def loss(log_sds):
        return np.mean([np.log(drift_scores(name, np.exp(log_sds))["interval score"]).mean() for name in names])

    start = np.log([0.003, 0.03, 3])
    options = {"initial_simplex": np.vstack([start, start + 0.4 * np.eye(3)]), "xatol": 0.05, "fatol": 0.001}
    return np.exp(minimize(loss, start, method="Nelder-Mead", options=options).x)


def drift(*_):
    """Drift alone, with each area as one cell: learned without each census and from all, and at fixed settings."""
    settings = {f"without {name}": best_sds([other for other in DATES if other != name]) for name in DATES}
    settings["from all"] = best_sds(DATES)
    for label, mix in {"the defaults": LEARNED, "a rate alone": RATE_ONLY}.items():
        scales = Scales.of(USUAL_SD, np.inf, mix)
        settings[label] = np.sqrt([scales.rate[0], scales.shift[0], scales.own])
    made = {}
    for label, (rate, shift, own) in settings.items():
        local_sd = scales_with(rate, shift, 0).sd(TYPICAL, TYPICAL_YEARS) / TYPICAL_YEARS
        heading = f"{label}: rate {rate:.2%}, shift {shift:.1%}, own {own:.1f}, local_sd {local_sd:.2%}"
        made |= {(heading, name): drift_scores(name, [rate, shift, own]) for name in DATES}
    return pd.concat(made)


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


BANK = make_bank(1, DRAWS)
PARTS = {part.__name__: part for part in (brazil, sri_lanka, children, villages, drift, graduation, speed)}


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
