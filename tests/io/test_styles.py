import json
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import peoplegrid
from peoplegrid.io.vectors import read_features
from peoplegrid.predict import palettes
from peoplegrid.query.formats import write_table
from tests.predict.helpers import mapped, planned, read
from tests.query.support import box, frame

QGIS_PYTHON = "/usr/bin/python3"
DRAW = """
import json, sys
from qgis.core import *
from qgis.PyQt.QtCore import QSize
application = QgsApplication([], False)
application.initQgis()
for path in sys.argv[1:]:
    layer = QgsRasterLayer(path) if path.endswith(".tif") else QgsVectorLayer(path)
    view = QgsMapSettings()
    view.setLayers([layer]), view.setExtent(QgsRectangle(500000, 988000, 515000, 1000000))
    view.setOutputSize(QSize(750, 600))
    job = QgsMapRendererSequentialJob(view)
    job.start(), job.waitForFinished()
    image = job.renderedImage()
    image.save(path + ".png")
    print(json.dumps([[image.pixelColor(x, y).name() for x in range(2, 750, 5)] for y in range(2, 600, 5)]), flush=True)
"""


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1e9, width=32) | st.just(np.nan), max_size=30))
def test_any_values_get_rising_breaks_with_a_colour_and_a_label_for_each_class(values):
    for scale in (palettes.people_scale(np.array(values)), palettes.uncertainty_scale(np.array(values))):
        assert np.all(np.diff([0, *scale.breaks]) > 0)
        assert len(set(scale.colours)) == len(set(scale.labels)) == len(scale.breaks) + 1


def test_breaks_are_round_and_follow_the_values():
    scale = palettes.people_scale(np.repeat([0, 10, 1000], [1000, 50, 50]))
    assert scale.breaks == (10, 30, 60, 200, 400, 1000)
    assert scale.labels[:2] + scale.labels[-1:] == ["up to 10", "10 to 30", "over 1,000"]


@pytest.fixture
def styled(tmp_path):
    results = peoplegrid.open(mapped(planned(tmp_path)).root)
    table = results.aggregate(frame(box(0, 0, 20, 20), box(20, 0, 140, 120), box(0, 20, 20, 120)))
    write_table(table, tmp_path / "it's.gpkg")
    return results, table, tmp_path / "it's.gpkg"


def test_a_styled_geopackage_can_be_read_as_zones_again(styled):
    _, table, path = styled
    assert read_features(path)["mean"].tolist() == table["mean"].tolist()


@pytest.mark.slow
@pytest.mark.qgis
def test_qgis_opens_rasters_and_zones_in_their_colours(styled, tmp_path):
    try:
        subprocess.run([QGIS_PYTHON, "-c", "import qgis.core"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("Debian's python3-qgis is not installed")
    results, table, package = styled
    layers = ["", "upper", "uncertainty", "extrapolation"]
    command = [QGIS_PYTHON, "-c", DRAW, *(results.layout.raster("test", layer) for layer in layers), package]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path)}
    drawn = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
    *rasters, zones = (np.array(json.loads(line)) for line in drawn.splitlines())

    def colours(scale, values):
        return np.array([palettes.UNSETTLED, *scale.colours])[np.digitize(values, [0, *scale.breaks], right=True)]

    values = [read(results.layout, layer)[:, :140] for layer in layers]
    people = palettes.people_scale(values[0])
    scales = [people, people, palettes.uncertainty_scale(values[2]), palettes.EXTRAPOLATION]
    for image, scale, own in zip(rasters, scales, values, strict=True):
        np.testing.assert_array_equal(image[:, :140], colours(scale, own))
        assert (image[:, 140:] == "#ffffff").all()
    means = table["mean"].to_numpy()
    assert zones[[10, 60, 60], [10, 80, 10]].tolist() == colours(palettes.people_scale(means), means).tolist()
