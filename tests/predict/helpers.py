"""Maps of a made-up country."""

import functools
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio

from peoplegrid.config import Config
from peoplegrid.core.files import remove
from peoplegrid.core.layout import Layout
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.store import Store
from peoplegrid.predict.tiles import predict_batch
from peoplegrid.predict.totals.constrain import constrained
from peoplegrid.query.verdict import keep_with_store
from tests.query.support import make_shares, verdict_of
from tests.support import change_plan, make_plan


def settings(**predict):
    return Config(name="test", survey={"path": "unused"}, exposure={"path": "unused"}, predict=predict)


@functools.cache
def _plan_files(ages=False, **plan):
    with tempfile.TemporaryDirectory() as scratch:
        make_plan(folder := Path(scratch, "plan"), shares=make_shares() if ages else None, **plan)
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def planned(folder, counted=(), **plan):
    """`counted` holds a shape, a count and a standard error for each known area."""
    layout = Layout(folder)
    remove(layout.plan)
    for name, content in _plan_files(**plan).items():
        (layout.plan / name).parent.mkdir(parents=True, exist_ok=True)
        (layout.plan / name).write_bytes(content)
    if counted:
        add_counts(layout, counted)
    return layout


def add_counts(layout, counted, is_floor=False, coverage=None, **columns):
    shapes, count, se = zip(*counted, strict=True)
    ids = [f"area{number}" for number in range(len(shapes))]
    areas = gpd.GeoDataFrame({"id": ids, "count": count, "se": se}, geometry=list(shapes))
    change_plan(layout, constrained, areas.assign(is_floor=is_floor, **columns), np.array(shapes), coverage)


def mapped(layout, batches=1, threads=1, **predict):
    for batch in range(batches):
        predict_batch(settings(**predict), layout, batch, batches, threads)
    assemble(settings(**predict), layout, threads)
    keep_with_store(verdict_of("pass"), layout)
    return layout


def read(layout, layer=""):
    with rasterio.open(layout.raster("test", layer)) as raster:
        return raster.read(1)


def at_cells(layout, layer=""):
    cells = Store(layout.store).cells
    return read(layout, layer)[cells.row, cells.col]


def products(layout):
    files = [path for folder in (layout.store, layout.rasters) for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(layout.root): path.read_bytes() for path in files}


def tail_shares(people, lower, upper):
    """How often (cells, draws) fall below and above their intervals; and with the ends counted as outside."""
    lower, upper = lower[:, None], upper[:, None]
    return [np.mean(tail) for tail in (people < lower, people > upper, people <= lower, people >= upper)]


def assert_intervals_hold(people, lower, upper):
    below, above, to_lower, from_upper = tail_shares(people, lower, upper)
    assert max(below, above) < 0.03 and min(to_lower, from_upper) > 0.02, (below, above, to_lower, from_upper)
