"""The last step of prediction: join the tiles into the store and the rasters."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from peoplegrid.config import Config
from peoplegrid.core.counted import PEOPLE
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import atomic, remove, save_array
from peoplegrid.core.layout import Layout
from peoplegrid.core.threads import on_threads
from peoplegrid.io import styles
from peoplegrid.io.cog import Canvas, Pyramid, RasterBand
from peoplegrid.population.derived import mapped_quantities
from peoplegrid.population.plan import Plan
from peoplegrid.predict import palettes
from peoplegrid.predict.coarse import coarsen
from peoplegrid.predict.store import PLAN_ONLY, Store, read_plan
from peoplegrid.predict.tiles import Tile, predict_batch, tiles_of

TOLERANCE = 1e-5  # between the total of the mean raster and that of the store's draws
Layers = dict[str, tuple[RasterBand, styles.Scale]]


def assemble(config: Config, layout: Layout, threads: int) -> None:
    """The old store goes first and the new one comes last, so a store always matches the rasters beside it."""
    plan, tiles = read_plan(layout.plan), tiles_of(layout, config.predict.tile)
    if not all(tile.path.exists() for tile in tiles):
        predict_batch(config, layout, 0, 1, threads)
    people = _join(tiles, "people")
    with atomic(layout.store) as store, atomic(layout.rasters) as rasters, ThreadPoolExecutor(1) as beside:
        stored = beside.submit(_write_store, layout.plan, tiles, people[:, 0], store)
        rasters.mkdir()
        by_row, shares = plan.index.by_row, plan.shares
        land = plan.unsettled.stretches() if plan.unsettled else None
        fine = Pyramid(Canvas(plan.grid, plan.cells.row[by_row], plan.cells.col[by_row], plan.mapped), land)

        tags = {key.upper(): text for key, text in config.about.titled(plan.name).given.items()}
        if plan.forecast:
            tags["DATE"] = as_date(float(plan.forecast.target)).isoformat()

        def write(pyramid: Pyramid, layers: Layers) -> None:
            def one(layer: str) -> None:
                path, (band, scale) = rasters / layout.raster(plan.name, layer).name, layers[layer]
                pyramid.write(path, band, tags)
                path.with_suffix(".qml").write_text(styles.raster_style(scale, palettes.UNSETTLED), encoding="utf-8")
                progress.update()

            on_threads(one, list(layers), threads)

        groups, quantities = shares.groups if shares else [], mapped_quantities(plan)
        sides = sorted(set(config.predict.coarser))
        n_rasters = 5 + (land is not None) + 3 * (len(groups) + len(quantities)) + 4 * len(sides)
        with tqdm(total=n_rasters, unit="raster", delay=2, disable=None, leave=False) as progress:
            counts = _cell_counts(plan, "", plan.counted, people)
            layers = counts | _off_map(plan, people) | _uncertainty("", people[by_row]) | _extrapolation(plan)
            stored.result()
            write(fine, layers)
            for group in groups:
                write(fine, _cell_counts(plan, group, PEOPLE, _join(tiles, f"group_{group}"), f" in the group {group}"))
            for name in quantities:
                write(fine, _cell_counts(plan, name, name, _join(tiles, f"group_{name}")))
            for side in sides:
                canvas, summaries, is_settled = coarsen(plan, fine.canvas, land, side, threads)
                scale = palettes.people_scale(summaries[is_settled, 0], has_off_map=land is not None)
                write(Pyramid(canvas), _counts(f"x{side}", plan.counted, summaries, scale))
                settled = replace(canvas, row=canvas.row[is_settled], col=canvas.col[is_settled])
                write(Pyramid(settled), _uncertainty(f"x{side}", summaries[is_settled]))
        remove(layout.store)


def _join(tiles: list[Tile], name: str) -> np.ndarray:
    return np.concatenate([tile.read(name) for tile in tiles])


def _write_store(plan: Path, tiles: list[Tile], mean: np.ndarray, folder: Path) -> None:
    for path in plan.rglob("*"):
        name = path.relative_to(plan)
        if path.is_file() and name.parts[0] not in PLAN_ONLY:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / name)
    save_array(folder / "mean.npy", mean)
    save_array(folder / "block_sums.npy", _join(tiles, "block_sums"))
    _check_total(Store(folder))


def _check_total(store: Store) -> None:
    """Cells against blocks, or against known totals."""
    mapped, drawn = store.mean.sum(dtype=np.float64), store.block_sums.sum(dtype=np.float64) / store.recipe.n_draws
    least = most = drawn
    if known := store.known:
        least = known.total.mean(axis=1).sum()
        most = least + drawn * known.factor[-1].max()
    if not least * (1 - TOLERANCE) <= mapped <= most * (1 + TOLERANCE):
        raise ResultsError(
            f"The map holds {mapped:,.0f} people but its draws hold {least:,.0f}, so it was not written. "
            "Delete the folder `work` in the results and run again."
        )


def _named(prefix: str, layer: str) -> str:
    return f"{prefix}_{layer}".strip("_")


def _cell_counts(plan: Plan, prefix: str, counted: str, summaries: np.ndarray, which: str = "") -> Layers:
    """`summaries` are in the order of the store."""
    settled, on_land = summaries[plan.index.by_row], None
    if plan.squares:
        on_land = summaries[plan.n_settled :][plan.squares.by_key]
        on_land[:, 0] = plan.per_unsettled_cell(summaries[:, 0])
    scale = palettes.people_scale(settled[:, 0], has_off_map=on_land is not None)
    return _counts(prefix, counted, settled, scale, on_land, which)


def _counts(
    prefix: str,
    counted: str,
    summaries: np.ndarray,
    scale: styles.Scale,
    on_land: np.ndarray | None = None,
    which: str = "",
) -> Layers:
    what = counted.title() + which
    descriptions = {
        "": f"{what}: posterior mean",
        "lower": f"{what}: lower end of the 95% interval (never sum)",
        "upper": f"{what}: upper end of the 95% interval (never sum)",
    }
    layers = {}
    for column, (layer, description) in enumerate(descriptions.items()):
        land = None if on_land is None else on_land[:, column]
        band = RasterBand(summaries[:, column], description, f"{counted} per cell", is_count=True, on_land=land)
        layers[_named(prefix, layer)] = band, scale
    return layers


def _off_map(plan: Plan, summaries: np.ndarray) -> Layers:
    if plan.squares is None:
        return {}
    nobody, on_land = np.zeros(plan.n_settled, np.float32), plan.per_unsettled_cell(summaries[:, 0])
    description = f"{plan.counted.title()} off the settlement map: posterior mean (included in the mean raster)"
    band = RasterBand(nobody, description, f"{plan.counted} per cell", is_count=True, on_land=on_land)
    return {"off_map": (band, palettes.off_map_scale(on_land))}


def _uncertainty(prefix: str, summaries: np.ndarray) -> Layers:
    mean, lower, upper = summaries.T
    ratio = np.divide(upper - lower, mean, out=np.zeros_like(mean), where=mean > 0)
    band = RasterBand(ratio, "Uncertainty: (upper - lower) / mean", "ratio", is_count=False)
    return {_named(prefix, "uncertainty"): (band, palettes.uncertainty_scale(ratio))}


def _extrapolation(plan: Plan) -> Layers:
    flags = plan.extrapolated[plan.index.by_row].astype(np.uint8)
    band = RasterBand(
        flags, "Extrapolation: 1 where a settled cell is unlike any that was surveyed", "flag", is_count=False
    )
    return {"extrapolation": (band, palettes.EXTRAPOLATION)}
