"""Results folders of a made-up country, and answers about it that share no code with the queries."""

import shutil

import geopandas as gpd
import numpy as np
import shapely

import peoplegrid
from peoplegrid.age_sex.bands import OPEN, Band, Local, Shares
from peoplegrid.config import Config
from peoplegrid.core.layout import Layout
from peoplegrid.draws.generator import Selection, draw_sums
from peoplegrid.predict.assemble import assemble
from peoplegrid.predict.tiles import predict_batch
from peoplegrid.query.verdict import Finding, Verdict, keep_with_store
from tests.input_files import write_raster
from tests.support import make_plan

CRS, DRAWS = 32631, 200
WEST, NORTH = 500_000, 1_000_000  # of the grid: 150 columns, of which 140 are mapped, and 120 rows


def make_shares():
    rng, edges = np.random.default_rng(0), [0, 5, 15, 50, OPEN]
    bands = [Band(sex, edges[i], edges[i + 1]) for sex in "fm" for i in range(4)]
    typical = np.tile([[9, 13, 23, 5], [4, 8, 26, 12], [7, 11, 24, 8]], 2)
    values = np.array([rng.dirichlet(20 * unit, DRAWS).T for unit in typical], "f4")
    sizes = np.tile([200.0, 5000.0], (3, 1))
    local = Local(rng.normal(size=(8, 2)), np.full((2, 2), 0.002), sizes, np.full(3, 20_000.0))
    return Shares(bands, ["under5", "f15_49"], DRAWS, np.array([[0, 1], [2, 2]], "i4"), values, local)


def make_results(folder, **plan):
    layout, config = Layout(folder), Config(name="test", survey={"path": "unused"}, exposure={"path": "unused"})
    make_plan(layout.plan, draws=DRAWS, **plan)
    predict_batch(config, layout, 0, 1, 1)
    assemble(config, layout, 1)
    keep_with_store(verdict_of("pass"), layout)
    return peoplegrid.open(folder)


def box(left, top, right, bottom):
    """A rectangle from columns and rows."""
    return shapely.box(WEST + 100 * left, NORTH - 100 * bottom, WEST + 100 * right, NORTH - 100 * top)


def point(col, row):
    return shapely.Point(WEST + 100 * col, NORTH - 100 * row)


def frame(*shapes, **columns):
    return gpd.GeoDataFrame(columns, geometry=list(shapes), crs=CRS)


def cell_shares(results, shape):
    """The share of each settled cell in a shape, by clipping it to every cell."""
    grid, cells = results.store.grid, results.store.cells
    x, y = grid.centre(cells.row, cells.col)
    half_x, half_y = grid.cell_width / 2, grid.cell_height / 2
    squares = shapely.box(x - half_x, y - half_y, x + half_x, y + half_y)
    return shapely.area(shapely.intersection(squares, shape)) / shapely.area(squares)


def cell_draws(results):
    """Expected people, (cells, draws), each cell generated on its own."""
    store = results.store
    return draw_sums(store.cells, store.recipe, Selection.consecutive(np.arange(len(store.cells.row) + 1)))


def mean_in(results, shape):
    return cell_shares(results, shape) @ results.store.mean


def verdict_of(grade):
    return Verdict([Finding("Is it right?", grade, "Half of the counts were missed.", "A rule.")])


def judged(results, folder, grade):
    """A copy of a results folder whose one check had this result."""
    shutil.copytree(results.layout.root, folder)
    keep_with_store(verdict_of(grade), Layout(folder))
    return folder


def raster(path, values, size=100.0, col=0, row=0, **profile):
    """A GeoTIFF whose corner lies at a column and row of the grid."""
    return write_raster(path, values, size, WEST + 100 * col, NORTH - 100 * row, CRS, **profile)
