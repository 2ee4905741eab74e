import numpy as np
import pytest
import rasterio

from peoplegrid.core.errors import InputError
from peoplegrid.io import mosaic, rasters
from peoplegrid.prepare.layers import components
from peoplegrid.runner.check import check
from tests.input_files import NORTH, WEST, box, on_grid, prepared, town, write_features, write_raster, write_text

RNG = np.random.default_rng(1)
UNITS = np.array([1, 1000, 0.01, 5, 1, 20])[:, None, None]
BANDS = (UNITS * (np.tensordot(RNG.normal(size=(6, 2)), RNG.normal(size=(2, 10, 10)), 1) + 3)).astype("float32")
BANDS += (0.3 * UNITS * RNG.normal(size=BANDS.shape)).astype("float32")


def reduced(folder, path, n=2, **changes):
    return prepared(town(folder, covariates={"e": {"path": path, "components": n}}, **changes), folder)


def by_eigenvectors(bands, is_settled=np.s_[:]):
    """The components of all cells, and their sds, from the correlation matrix of the settled ones."""
    values = bands.reshape(len(bands), -1).T.astype(float)
    learned = values[is_settled]
    variance, axes = (part[..., ::-1] for part in np.linalg.eigh(np.corrcoef(learned.T)))
    axes = axes * [np.sign(max(axis, key=abs)) for axis in axes.T]
    return (values - learned.mean(axis=0)) / learned.std(axis=0) @ axes, np.sqrt(variance / variance[0])


def test_components_are_those_of_the_settled_cells_and_stand_among_the_covariates(tmp_path):
    is_settled = np.arange(100) < 80  # the third cluster is on unsettled land
    path, (expected, sds) = write_raster(tmp_path / "b.tif", BANDS), by_eigenvectors(BANDS, is_settled)
    covariates = {"a": {"path": path, "band": 1}, "e": {"path": path, "components": 3}, "z": {"path": path, "band": 6}}
    exposure = {"path": write_raster(tmp_path / "e.tif", 2.0 * is_settled.reshape(10, 10))}
    result = prepared(town(tmp_path, exposure=exposure, covariates=covariates), tmp_path)
    assert result.labels.covariates == ["a", "e:1", "e:2", "e:3", "z"]
    assert result.labels.components == {"e": pytest.approx(sds[:3])}
    expected = np.column_stack([BANDS[0].ravel(), expected[:, :3], BANDS[5].ravel()])
    for cells in (result.cells, result.survey.pieces, result.unsettled.squares):
        assert cells.covariates[:, :5] == pytest.approx(expected[cells.keys(10)], abs=1e-5)


def test_fine_tiles_are_averaged_over_cells_in_small_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(mosaic, "MOST_VALUES", 6 * 7**2)
    fine = BANDS.repeat(2, axis=1).repeat(2, axis=2) * np.tile([[0.5, 1.5], [1.25, 0.75]], (10, 10))
    write_raster(tmp_path / "t1.tif", fine[:, :, :9], 50)
    write_raster(tmp_path / "t2.tif", fine[:, :, 9:], 50, west=WEST + 450)
    result = reduced(tmp_path, f"{tmp_path}/t[12].tif")
    assert result.cells.covariates == pytest.approx(by_eigenvectors(BANDS)[0][:, :2], abs=1e-4)


def test_a_virtual_stack_of_unlike_files(tmp_path):
    whole, bands = BANDS[1].round().astype("int16"), ""
    for number, (kind, values) in enumerate((("Float32", BANDS[0]), ("Int16", whole), ("Float32", BANDS[2])), 1):
        source = f"<SimpleSource><SourceFilename>{write_raster(tmp_path / f'{number}.tif', values)}</SourceFilename>"
        bands += f'<VRTRasterBand dataType="{kind}" band="{number}">{source}</SimpleSource></VRTRasterBand>'
    place = f"<SRS>EPSG:32633</SRS><GeoTransform>{WEST},100,0,{NORTH},0,-100</GeoTransform>"
    path = write_text(tmp_path / "b.vrt", f'<VRTDataset rasterXSize="10" rasterYSize="10">{place}{bands}</VRTDataset>')
    expected = by_eigenvectors(np.array([BANDS[0], whole, BANDS[2]]))[0][:, :2]
    assert reduced(tmp_path, path).cells.covariates == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("finer", [1, 2])
def test_a_cell_that_lacks_a_band_is_a_gap(tmp_path, finer):
    bands = BANDS.copy()
    bands[2, 0], bands[4, 9] = -77, -99999  # one is tagged, and the other is a usual fill value
    path = write_raster(tmp_path / "b.tif", bands.repeat(finer, 1).repeat(finer, 2), 100 / finer, nodata=-77)
    result = reduced(tmp_path, path)
    expected = by_eigenvectors(BANDS, np.s_[10:90])[0][:, 1].reshape(10, 10)[[1, *range(1, 9), 8]]
    assert on_grid(result, result.cells.covariates[:, 1]) == pytest.approx(expected, abs=1e-4)
    assert len(result.notes) == 2 and "holds -99999" in result.notes[0] and "missing in 20 settled" in result.notes[1]


def test_a_sample_gives_nearly_the_components_of_all_cells_whatever_the_survey(tmp_path, monkeypatch):
    monkeypatch.setattr(components, "SAMPLE", 3000)
    monkeypatch.setattr(components, "PATCH_SIDE", 4)
    rng = np.random.default_rng(2)
    is_town = np.arange(120)[:, None] < np.full(120, 30)  # a quarter of the patches hold most of the settled cells
    is_settled, signal = is_town | (rng.random((120, 120)) < 0.1), is_town + rng.normal(0, 0.2, (120, 120))
    bands = np.array([3, 2, -1, 1, 0.5])[:, None, None] * signal + rng.normal(size=(5, 120, 120))
    path, exposure = (
        write_raster(tmp_path / "b.tif", bands),
        {"path": write_raster(tmp_path / "e.tif", 1.0 * is_settled)},
    )
    found = reduced(tmp_path, path, 1, exposure=exposure).cells.covariates[:, 0]
    assert np.abs(found - by_eigenvectors(bands, is_settled.ravel())[0][is_settled.ravel(), 0]).mean() < 0.1
    survey = {
        "path": write_features(
            tmp_path / "s.gpkg", [box(0, 0, 9, 9), box(*np.argwhere(~is_settled)[0])], population=[4, 0]
        )
    }
    assert (reduced(tmp_path, path, 1, exposure=exposure, survey=survey).cells.covariates[:, 0] == found).all()


def test_all_bands_are_read_together(tmp_path, monkeypatch):
    reads = []

    class Counting(rasterio.io.DatasetReader):
        def read(self, indexes, **keys):
            reads.append(np.size(indexes) if self.count > 1 else 0)
            return super().read(indexes, **keys)

    monkeypatch.setattr(rasters, "open_dataset", lambda file: Counting(file.path))
    reduced(tmp_path, write_raster(tmp_path / "b.tif", BANDS))
    assert reads.count(6) == 2 and reads.count(1) <= 2  # to learn and to apply; and one cell when the file is opened


def test_the_check_says_what_it_reduced(tmp_path):
    survey = write_features(tmp_path / "s.gpkg", [box(row, 0) for row in range(5)], population=[5, 4, 3, 2, 1])
    covariates = {"e": {"path": write_raster(tmp_path / "b.tif", BANDS), "components": 2}}
    findings = check(town(tmp_path, survey={"path": survey}, covariates=covariates))
    assert findings.read["Bands"] == "e: 2 components of 6 bands"


def test_rasters_that_have_too_few_components(tmp_path):
    def refused(message, *stacks):
        paths = [write_raster(tmp_path / f"{number}.tif", stack) for number, stack in enumerate(stacks)]
        with pytest.raises(InputError, match=message):
            reduced(tmp_path, paths, 3)

    refused(r"0\.tif has 1 band\(s\), too few for `components: 3`.*gdalbuildvrt", *BANDS)
    refused(r"0\.tif has 6 band\(s\) and .*1\.tif another number", BANDS, BANDS[:4])
    refused("cover the same place with different values", BANDS, BANDS + 1)
    refused("have only 2 components", [BANDS[0], BANDS[1], 2 * BANDS[0], np.ones_like(BANDS[0])])
    refused("no settled cell with a value in every band", [*BANDS, np.full_like(BANDS[0], np.nan)])
