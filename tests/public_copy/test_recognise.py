from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from peoplegrid.prepare.prepared import Labels, Pieces, Survey
from peoplegrid.public_copy.recognise import Outlines, regions_that_are_clusters
from tests.support import block_of, make_country, make_survey

COUNTRY = make_country(150, 160, settled=0.5)
GRID, CELLS = COUNTRY.grid, COUNTRY.cells
PEOPLE = np.random.default_rng(0).poisson(8 * CELLS.exposure)


def squares(side):
    """The outline and the people of each square that has settled cells, and each cell's square."""
    block = block_of(CELLS, side)
    first = np.unique(block, return_index=True)[1]
    west, north = GRID.west + CELLS.col[first] // side * side * 100, GRID.north - CELLS.row[first] // side * side * 100
    return shapely.box(west, north - side * 100, west + side * 100, north), np.bincount(block, PEOPLE), block


AREAS, COUNTS, AREA_OF_CELL = squares(3)
WARDS, WARD_COUNTS, _ = squares(30)


def surveyed(form, n=60, seed=0):
    """The country with a survey of some areas, given as polygons, as points off their centres, or with no place."""
    chosen = np.sort(np.random.default_rng(seed).choice(len(AREAS), n, replace=False))
    survey = make_survey(CELLS, AREA_OF_CELL, chosen, PEOPLE)
    x, y = shapely.get_coordinates(shapely.centroid(AREAS[chosen])).T
    x += {"polygons": 0, "40 m off": 40, "200 m off": 200, "2 km off": 2000, "no place": np.nan}[form]
    clusters, pieces = survey.clusters.assign(x=x, y=y), survey.pieces
    if form != "polygons":
        row, col = (np.nan_to_num(np.floor(part), nan=-1).astype("i4") for part in GRID.position(x, y))
        lumps = pieces.take(np.searchsorted(pieces.cluster, np.arange(n)))
        pieces = Pieces(**lumps.arrays() | {"row": row, "col": col, "exposure": clusters.exposure.to_numpy("f4")})
    return replace(COUNTRY, survey=Survey(clusters, pieces)), chosen


def single_out(prepared, shapes, ids=None):
    return Outlines(prepared, shapes).single_out_clusters(pd.Series(range(len(shapes)) if ids is None else ids))


@pytest.mark.parametrize("form", ["polygons", "40 m off", "200 m off", "2 km off", "no place"])
def test_known_totals_that_are_clusters_are_recognised_and_those_of_wards_are_not(form):
    prepared, chosen = surveyed(form)
    found = Outlines(prepared, AREAS[chosen]).counted_clusters(COUNTS[chosen])
    assert found[COUNTS[chosen] > 0].all()
    assert not Outlines(prepared, WARDS).counted_clusters(WARD_COUNTS).any()


@pytest.mark.parametrize(("form", "growth"), [("polygons", 5), ("40 m off", 1.2), ("200 m off", 1)])
def test_one_cluster_among_other_counted_areas_is_recognised(form, growth):
    prepared, chosen = surveyed(form)
    found = Outlines(prepared, np.append(WARDS, AREAS[chosen[7]])).counted_clusters(
        np.append(WARD_COUNTS, growth * COUNTS[chosen[7]])
    )
    assert np.flatnonzero(found).tolist() == [len(WARDS)]


@pytest.mark.parametrize("form", ["polygons", "40 m off", "200 m off", "2 km off", "no place"])
def test_a_few_clusters_among_wards_are_recognised_by_id_wherever_the_survey_puts_them(form):
    prepared, chosen = surveyed(form)
    ids = [f"ward {number}" for number in range(len(WARDS))] + [f"C{number}" for number in chosen[:3]]
    assert single_out(prepared, np.append(WARDS, AREAS[chosen[:3]]), ids)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["polygons", "40 m off"])
def test_zones_single_out_clusters_unless_they_are_a_whole_frame(form, seed):
    prepared, chosen = surveyed(form, seed=seed)
    others = np.random.default_rng(seed).choice(np.setdiff1d(np.arange(len(AREAS)), chosen), 180, replace=False)
    punched = shapely.difference(WARDS, shapely.union_all(AREAS[chosen]))
    assert single_out(prepared, AREAS[chosen])
    assert single_out(prepared, AREAS[np.append(chosen, others)])
    assert single_out(prepared, np.append(WARDS, AREAS[chosen[0]]))
    assert single_out(prepared, np.append(punched, AREAS[chosen]))
    assert single_out(prepared, shapely.buffer(AREAS[chosen], 200))
    assert not single_out(prepared, WARDS)
    assert not single_out(prepared, WARDS[:8])
    assert not single_out(prepared, AREAS[others])
    assert not single_out(prepared, AREAS, [f"c{number}" for number in range(len(AREAS))])
    assert not single_out(prepared, AREAS[: len(AREAS) // 2])


def test_a_survey_of_most_areas_is_singled_out_by_its_own_outlines_but_not_by_the_frame():
    prepared, chosen = surveyed("polygons", n=len(AREAS) * 2 // 3)
    assert single_out(prepared, AREAS[chosen]) and not single_out(prepared, AREAS)


def test_wards_that_are_numbered_as_clusters_are_stay():
    prepared, _ = surveyed("polygons")
    prepared.survey.clusters["id"] = np.arange(60).astype(str)
    assert not single_out(prepared, WARDS)


def test_without_a_survey_scattered_small_areas_are_a_sample_and_a_partial_census_is_not():
    prepared, chosen = surveyed("polygons")
    province = slice(len(AREAS) // 4)
    assert Outlines(prepared, AREAS[chosen]).are_a_sample(COUNTS[chosen])
    assert not Outlines(prepared, AREAS[province]).are_a_sample(COUNTS[province])
    assert not Outlines(prepared, WARDS[::4]).are_a_sample(WARD_COUNTS[::4])


def test_a_region_that_is_a_cluster_is_recognised():
    prepared, chosen = surveyed("polygons")
    assert regions_that_are_clusters(prepared) == []
    cells = replace(CELLS, region=(chosen[5] == AREA_OF_CELL).astype("i4"))
    labels = Labels(["rural", "urban"], ["area"], [["rest"], ["Kofa"]], ["light"])
    prepared = replace(prepared, cells=cells, labels=labels, survey=make_survey(cells, AREA_OF_CELL, chosen, PEOPLE))
    assert regions_that_are_clusters(prepared) == ["Kofa"]
