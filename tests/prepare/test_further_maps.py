import numpy as np
import pytest
from pydantic import ValidationError

from peoplegrid.config import Config
from peoplegrid.config.load import load_config
from peoplegrid.config.sources import sources
from peoplegrid.core.errors import InputError
from peoplegrid.public_copy.tables import public_manifest
from peoplegrid.runner.check import check
from tests.input_files import box, on_grid, point, prepared, town, write_features, write_raster, write_text
from tests.support import configured, fitted, totals

ROW, COL = np.indices((10, 10))


def two_maps(folder, main, other, **keys):
    main, other = (write_raster(folder / name, np.float32(one)) for name, one in (("a.tif", main), ("b.tif", other)))
    return town(folder, exposure={"path": main, "also": {"ms": {"path": other} | keys}})


def exposure_and_share(result):
    column = result.labels.columns.index("share_of_exposure_from_ms")
    cells, pieces = result.cells, result.survey.pieces
    share = on_grid(result, cells.covariates[:, column])
    np.testing.assert_array_equal(pieces.covariates[:, column], share[pieces.row, pieces.col])
    return on_grid(result, cells.exposure), share


@pytest.mark.parametrize("unit", [1, 55, 1e-4])
def test_a_cell_is_the_mean_of_the_known_maps_in_the_main_unit(tmp_path, small_windows, unit):
    main = np.tile([2, 6, 4, 0, 0, 4, np.nan, np.nan, 0, 4], (10, 1))
    other = np.tile([6, 2, 0, 4, 0, np.nan, 3, np.nan, np.nan, 4], (10, 1)) * unit
    result = prepared(two_maps(tmp_path, main, other), tmp_path, threads=2)
    exposure, share = exposure_and_share(result)
    np.testing.assert_allclose(exposure, [[4, 4, 2, 2, np.nan, 4, 3, np.nan, np.nan, 4]] * 10, rtol=1e-5)
    np.testing.assert_allclose(share[0], [0.75, 0.25, 0, 1, np.nan, 0.5, 0.5, np.nan, np.nan, 0.5], rtol=1e-5)
    assert (result.mapped.stop - result.mapped.start).sum() == 90
    assert any("20% of `exposure`" in note for note in result.notes)
    assert any("16% of `exposure.also.ms` lies where `exposure` is unknown" in note for note in result.notes)


def test_a_map_has_no_say_beyond_its_extent(tmp_path):
    points = [point(row + 0.5, col + 0.5) for row in range(5) for col in range(10) if (row, col) != (2, 2)]
    footprints = write_features(tmp_path / "f.gpkg", points)
    raster = write_raster(tmp_path / "r.tif", np.where((ROW == 2) & (COL == 2), np.nan, 70.0)[:5])
    for other in ({"path": footprints}, {"path": raster, "missing": "zero"}):
        config = town(tmp_path, exposure={"path": str(tmp_path / "town.tif"), "also": {"ms": other}})
        exposure, share = exposure_and_share(prepared(config, tmp_path))
        np.testing.assert_allclose(exposure, np.where((ROW == 2) & (COL == 2), 1, 2), rtol=1e-6)
        np.testing.assert_allclose(share, np.where((ROW == 2) & (COL == 2), 0, 0.5), rtol=1e-6)


def test_maps_with_no_common_settlement_are_matched_by_their_mean_cells(tmp_path):
    result = prepared(two_maps(tmp_path, 2 * (COL < 7), 90 * (COL >= 7)), tmp_path)
    np.testing.assert_allclose(exposure_and_share(result)[0], 1, rtol=1e-6)
    assert any("no common cell" in note for note in result.notes)


@pytest.mark.parametrize(
    ("main", "other", "message"),
    [
        (ROW + 1, 0 * ROW, "`exposure.also.ms` is zero or unknown in every cell"),
        (np.where(COL < 5, 1, np.nan), COL >= 5, "their units cannot be compared"),
        (ROW + 1, np.where(COL < 5, 1, -9999), "b.tif.*-9999"),
    ],
)
def test_a_map_that_cannot_be_used_is_refused_by_the_run_and_the_check(tmp_path, main, other, message):
    config = two_maps(tmp_path, main, other)
    with pytest.raises(InputError, match=message) as refusal:
        prepared(config, tmp_path)
    assert check(config).errors[0] in str(refusal.value)


@pytest.mark.parametrize(("main", "other"), [({"column": "A"}, {}), ({}, {"column": "A"})])
def test_survey_columns_are_refused(main, other):
    with pytest.raises(ValidationError, match="`column`"):
        configured(exposure={"path": "a.tif", "also": {"ms": {"path": "b.tif"} | other}} | main)


def test_further_maps_are_inputs_whose_paths_are_not_published(tmp_path):
    text = "survey: {path: s.csv}\nexposure: {path: a.tif, also: {ms: {path: b.tif, divide_by: {path: c.tif}}}}"
    write_text(tmp_path / "config.yaml", text)
    config = load_config(tmp_path / "config.yaml")
    paths = {key: source.path for key, source in sources(config.exposure, "exposure")}
    assert list(paths) == ["exposure", "exposure.also.ms", "exposure.also.ms.divide_by"]
    assert list(paths.values()) == [str(tmp_path / f"{name}.tif") for name in "abc"]
    inputs = [{"key": key, "path": path, "bytes": 1, "sha256": key} for key, path in paths.items()]
    public = public_manifest({"inputs": inputs, "seed": 1, "versions": {}}, config, set())
    assert [entry["key"] for entry in public["inputs"]] == list(paths) and ".tif" not in str(public)


def test_two_faulty_maps_give_better_zones_than_either(tmp_path):
    """Each misses a quarter of the villages, and the second, which is in m², also shows some that do not exist."""
    rng, zone_side = np.random.default_rng(0), 16
    kind = rng.choice(["none", "both", "first", "second", "false"], (24, 24), p=[0.35, 0.3, 0.15, 0.15, 0.05])
    kind, (row, col) = kind.repeat(4, axis=0).repeat(4, axis=1), np.indices((96, 96))
    buildings = 1.0 + rng.poisson(rng.lognormal(1.5, 0.5, kind.shape))
    people = rng.poisson(5 * buildings * rng.lognormal(0, 0.3, kind.shape) * ~np.isin(kind, ["none", "false"]))
    first = {"path": write_raster(tmp_path / "a.tif", buildings * np.isin(kind, ["both", "first"]))}
    second = {"path": write_raster(tmp_path / "b.tif", 60 * buildings * np.isin(kind, ["both", "second", "false"]))}
    corners = 2 * rng.permutation(np.argwhere(kind[::2, ::2] != "none"))[:300]
    counts = [people[r : r + 2, c : c + 2].sum() for r, c in corners]
    survey = write_features(tmp_path / "s.gpkg", [box(*at, 2, 2) for at in corners], id=range(300), population=counts)
    zone = row // zone_side * 6 + col // zone_side
    truth = np.bincount(zone.ravel(), people.ravel())

    def error(estimate):
        return np.abs(estimate - truth).sum() / truth.sum()

    def best_alone(kinds):
        """What a map would give if the people of each of its cells were known, and scaled to the true total."""
        found = np.bincount(zone.ravel(), (people * np.isin(kind, kinds)).ravel())
        return error(found * truth.sum() / found.sum())

    country = prepared(Config(survey={"path": survey}, exposure=first | {"also": {"ms": second}}), tmp_path)
    _, predictor = fitted(country, country.survey, draws=100, model={"spatial": False})
    joined = error(totals(predictor, country.cells, zone[country.cells.row, country.cells.col]).mean(axis=1))
    found = kind[country.cells.row, country.cells.col]
    for kinds in (["both"], ["first"], ["second", "false"]):  # the plain mean of the maps would halve the last two
        expected = totals(predictor, country.cells, np.isin(found, kinds))[1].mean()
        assert expected == pytest.approx(people[np.isin(kind, kinds)].sum(), rel=0.15)
    assert joined < 0.8 * min(best_alone(["both", "first"]), best_alone(["both", "second"]))
