"""The speed of zone queries, beside exactextract's plain sum of the mean raster, which gives no uncertainty.

    python -m benchmarks.zones RESULTS [--zones FILE] [--only NAME ...]

RESULTS is the Sumatra results folder that benchmarks/predict.py makes, or any other with its own --zones. `years`
needs a forecast with ages. To time another checkout, put its src/ in PYTHONPATH, and name results that it made.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import geopandas as gpd
import httpx
import numpy as np
import psutil
import shapely
from exactextract import exact_extract

import peoplegrid
from benchmarks.common import DATA, command_line

COMMAND = [sys.executable, "-m", "peoplegrid"]


def timed(work):
    """Wall and CPU seconds, and the answer."""
    wall, cpu = time.perf_counter(), time.process_time()
    answer = work()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu]), answer


def median_of_three(work):
    runs = [timed(work) for _ in range(3)]
    return np.median([seconds for seconds, _ in runs], axis=0), runs[0][1]


def command(*arguments, **environment):
    """Wall and CPU seconds of a new process, and its peak memory in MB."""
    start, peak = time.perf_counter(), 0
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, env=os.environ | environment
    )
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:  # ru_maxrss would count this process's memory too
        peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.01)
    process.returncode, used = ended[1], ended[2]
    assert process.returncode == 0
    return np.array([time.perf_counter() - start, used.ru_utime + used.ru_stime]), peak / 1e6


def report(what, seconds, remark):
    print(f"| {what} | {seconds[0]:.4f} | {seconds[1]:.4f} | {remark} |", flush=True)


def clinics(results, count):
    """Points in settled cells, so that no catchment is empty."""
    cells, grid = results.store.cells, results.store.grid
    chosen = np.random.default_rng(count).integers(results.store.n_settled, size=count)
    points = shapely.points(*grid.centre(cells.row[chosen], cells.col[chosen]))
    return gpd.GeoDataFrame(geometry=points, crs=grid.crs).to_crs(4326)


def beside_exactextract(what, results, zones):
    raster, on_grid = str(results.rasters["mean"]), zones[["geometry"]].to_crs(results.store.grid.crs)
    ours, table = median_of_three(lambda: results.aggregate(zones))
    theirs, sums = min(
        (
            timed(lambda way=way: exact_extract(raster, on_grid, "sum", output="pandas", strategy=way))
            for way in ("feature-sequential", "raster-sequential")
        ),
        key=lambda pair: pair[0][0],
    )
    gap = np.abs(table["mean"] - sums["sum"]).sum() / sums["sum"].sum()
    ratio = ours / theirs
    report(f"{what}: exactextract", theirs, "the faster of its two strategies")
    report(what, ours, f"{ratio[0]:.2f}× its time, {ratio[1]:.2f}× its CPU; means differ by {gap:.0e}")


def polygons(results, zones, scratch):
    beside_exactextract(f"{len(zones):,} zones", results, zones)


def whole(results, zones, scratch):
    grid = results.store.grid
    everything = gpd.GeoDataFrame(geometry=[shapely.box(*grid.bounds)], crs=grid.crs)
    beside_exactextract("the whole grid", results, everything)
    beside_exactextract("all zones as one", results, zones.make_valid().to_frame("geometry").dissolve())


def catchment(results, zones, scratch):
    points = clinics(results, 100)
    seconds = [timed(lambda i=i: results.aggregate(points[i : i + 1], buffer=5000))[0] for i in range(len(points))]
    report(
        "a 5 km catchment, warm",
        np.median(seconds, axis=0),
        f"median of 100; slowest {np.max(seconds):.3f}",
    )


def buffers(results, zones, scratch):
    points = clinics(results, 20_000)
    report("20,000 buffers of 500 m", median_of_three(lambda: results.aggregate(points, buffer=500))[0], "median of 3")


def years(results, zones, scratch):
    if not (results.date and results.bands):
        return
    some, first = zones[["geometry"]].sample(min(1000, len(zones)), random_state=0), results.date.year + 2
    one, ten = (
        median_of_three(lambda n=n: results.aggregate(some, group="under5", year=list(range(first, first + n))))[0]
        for n in (1, 10)
    )
    report(f"under5 in {len(some):,} zones, one year", one, "median of 3")
    report("ten years", ten, "{:.1f}× its time, {:.1f}× its CPU".format(*ten / one))


def memory(results, zones, scratch):
    for count in (10_000, 100_000):
        clinics(results, count).get_coordinates().to_csv(points := scratch / "points.csv", index=False)
        seconds, peak = command("zones", results.layout.root, points, "--buffer", 500, "-o", scratch / "out.csv")
        report(f"{count:,} buffers of 500 m, by the command", seconds, f"peak {peak:,.0f} MB")


def cold(results, zones, scratch):
    zones[:1].to_file(one := scratch / "one.gpkg")
    seconds = [command("zones", results.layout.root, one)[0] for _ in range(5)]
    report("one polygon from a cold start", np.median(seconds, axis=0), "median of 5")
    seconds, peak = command("zones", results.layout.root, one, NUMBA_CACHE_DIR=str(scratch / "numba"))
    report("the same, with kernels to compile", seconds, f"peak {peak:,.0f} MB")


def clients(results, zones, scratch):
    points, areas = clinics(results, 1000), zones[["geometry"]].to_crs(4326)
    kinds = [
        lambda i: ("zones", points[i : i + 1], {"buffer": 5000, "above": 20_000}),
        lambda i: ("zones", points[i : i + 1], {}),
        lambda i: ("zones", areas.iloc[[i % len(areas)]], {"interval": "hdi"}),
        lambda i: ("zones", points[max(0, i - 5) : i], {"nearest": True, "max_distance": 3000}),
        lambda i: ("draws", points[i : i + 1], {"buffer": 1000}),
    ]
    asked = [kinds[i % len(kinds)](i) for i in range(1000)]
    bodies = [(f"/api/{path}", {"features": shapes.to_geo_dict(), **options}) for path, shapes, options in asked]
    serve = [*COMMAND, "serve", results.layout.root, "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            before = sum(psutil.Process(server.pid).cpu_times()[:2])
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client, ThreadPoolExecutor(8) as pool:
                seconds, answers = timed(lambda: list(pool.map(lambda one: client.post(one[0], json=one[1]), bodies)))
            seconds[1] = sum(psutil.Process(server.pid).cpu_times()[:2]) - before
        finally:
            server.terminate()
    errors = sum(answer.status_code != 200 for answer in answers)
    same = sum(
        answer.is_success and agrees(results, *one, answer.json()) for one, answer in zip(asked, answers, strict=True)
    )
    report("8 clients, 1,000 mixed requests", seconds, f"{errors} errors; {same:,} answers equal Python's")


def agrees(results, path, shapes, options, answer):
    if path == "draws":
        theirs, ours = answer["draws"], results.draws(shapes, **options)
    else:
        ours = results.aggregate(shapes, **options).loc[:, "mean":"extrapolated_share"]
        theirs = [[feature["properties"][name] for name in ours] for feature in answer["features"]]
    return np.array_equal(np.array(theirs, float), ours, equal_nan=True)


def main():
    measures = {
        measure.__name__: measure for measure in (polygons, whole, catchment, buffers, years, memory, cold, clients)
    }
    parser = command_line(__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--zones", type=Path, default=DATA / "sumatra" / "subdistricts.gpkg")
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    results = peoplegrid.open(args.results)
    zones = (gpd.read_parquet if args.zones.suffix == ".parquet" else gpd.read_file)(args.zones)
    results.aggregate(zones[:1])  # loads the compiled kernels
    print(
        f"{results.store.recipe.n_draws:,} draws, {results.store.n_settled:,} settled cells, {os.cpu_count()} cores\n"
    )
    print("| what | seconds | CPU seconds | |\n|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            measures[name](results, zones, Path(scratch))


if __name__ == "__main__":
    main()
