"""Two exports that differ in one cluster, compared figure by figure as someone who wants that cluster would.

Each attack is also run on the private results, where it must succeed.
"""

import re

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import yaml

from peoplegrid.core.files import read_json
from peoplegrid.demo.recipe import Island, generate
from peoplegrid.demo.survey import BANDS
from peoplegrid.model.weights import survey_weights
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.public_copy.export import export
from tests.report.helpers import note_of, reported, unpacked

CLOSE = 2e-6  # relative; the store's numbers have seven digits


def fielded(folder, seed):
    """A survey with households, two rounds, and one cluster that has people where the map shows nothing."""
    config = generate(folder, Island(size=150, clusters=60, covariates=1, seed=seed))
    rng, first = np.random.default_rng(seed), gpd.read_file(folder / "inputs/clusters.gpkg")
    with rasterio.open(folder / "inputs/buildings.tif") as raster:
        row, col = np.nonzero(raster.read(1) == 0)
        land = gpd.GeoSeries.from_xy(*raster.xy(row, col), crs=first.crs)
    inland = gpd.read_file(folder / "inputs/wards.gpkg").union_all().buffer(-0.002)
    bare = rng.choice(land[land.within(inland) & ~land.within(first.union_all().buffer(0.003))])
    missed = first.nlargest(1, "population").assign(id="missed-village", geometry=[shapely.buffer(bare, 0.0003)])
    first = pd.concat([first, missed]).assign(date=lambda table: rng.uniform(2020, 2021, len(table)).round(3))
    later = first[:15].assign(date=2023.5)
    later[BANDS] = rng.poisson(1.1 * later[BANDS])
    survey = pd.concat([first, later.assign(population=later[BANDS].sum(axis=1))], ignore_index=True)
    content = yaml.safe_load(config.read_text()) | {
        "survey": {"path": "survey.gpkg", "date": "date", "households": "hh"},
        "projection": {"target": 2024, "growth": {"mean": 0.02, "sd": 0.01}},
        "validation": {"folds": 2},
        "predict": {"draws": 100},
        "zones": {},
    }
    return survey.assign(hh=rng.binomial(survey.population, 0.2)), content


def released(folder, name, survey, content):
    """Run the workflow's stages on a survey, and export the results."""
    survey.to_file(folder / f"{name}.gpkg")
    own = content | {"output": name, "survey": content["survey"] | {"path": f"{name}.gpkg"}}
    _, layout = reported(folder / f"{name}.yaml", own)
    export(layout.root, folder / f"{name}-public")
    return layout, folder / f"{name}-public"


def figures(root):
    """Every number in the records, tables and methods note, and the ends of every array in the store, by a name."""
    found = {}

    def add(name, value):
        if isinstance(value, dict):
            for key, part in value.items():
                add(f"{name}/{key}", part)
        elif isinstance(value, int | float) and np.isfinite(value):
            found[name] = float(value)

    for path in (path for path in sorted(root.rglob("*.*")) if "work" not in path.relative_to(root).parts):
        name = path.relative_to(root).as_posix()
        if path.suffix == ".json":
            add(name, read_json(path))
        elif path.suffix == ".csv" and path.name not in ("pyramid.csv", "effects.csv"):  # these have five digits
            add(name, pd.read_csv(path).to_dict())
        elif path.suffix == ".npy" and name.startswith("store") and (values := np.load(path).ravel()).size:
            add(name, dict(enumerate(values[[0, -1]].tolist())))
    for words, number in re.findall(r"(\D{1,40})(\d+(?:,\d{3})*(?:\.\d+)?)", note_of(root)):
        name = f"methods.html/{words}"
        add(name + "'" * sum(other.startswith(name) for other in found), float(number.replace(",", "")))
    return found


def exact_statistics(layout):
    """Sums, means and ratios of the survey, any of which gives a cluster away when it is seen twice."""
    prepared = Prepared.load(layout.prepared)
    clusters, cells = prepared.survey.clusters, prepared.cells
    count, weight = clusters["count"].to_numpy(float), survey_weights(clusters)
    own = clusters["type"] == cells.type[0]
    statistics = {
        "people": count.sum(),
        "mean count": count.mean(),
        "unmapped share": (weight * count)[clusters.exposure == 0].sum() / (weight @ count),
        "ratio estimate": cells.exposure.sum(dtype=float) * (weight @ count) / (weight @ clusters.exposure),
        "size of a cluster": np.average(count, weights=count / (1 + count / 200)),
    }
    density = (weight * count)[own].sum() / (weight * clusters.exposure)[own].sum()
    return statistics | {
        f"people in a cell of exposure {value}": value * density for value in np.unique(cells.exposure)
    }


def found_in(published, secrets):
    """The names of the figures that equal one of the secrets."""
    values = np.array(list(secrets))
    return {name for name, value in published.items() if np.isclose(value, values, rtol=CLOSE, atol=0).any()}


def differences(before, after, n_before, n_after):
    """What each figure's change would be if it were a sum over the clusters, and if it were a mean.

    Figures that are whole numbers below the number of clusters are sizes and codes, and not sums of people.
    """
    moved = [name for name in before.keys() & after.keys() if before[name] != after[name]]
    moved = [name for name in moved if before[name] % 1 or before[name] > 2 * n_before]
    sums = {name: abs(before[name] - after[name]) for name in moved}
    return sums | {f"{name} as a mean": abs(n_before * before[name] - n_after * after[name]) for name in moved}


def check_two_releases(folder, seed, change, **keys):
    survey, content = fielded(folder, seed)
    content |= keys
    once = survey[~survey.id.duplicated(keep=False) & (survey.population > 30) & (survey.population % 10 > 0)]
    victim = once.iloc[-1 if change == "remove the unmapped" else seed % (len(once) - 1)]
    changed, changed_content = survey.copy(), dict(content)
    if change == "recount":
        changed.loc[victim.name, ["population", BANDS[5]]] += 37
    else:
        changed_content["survey"] = content["survey"] | {"exclude": {victim.id: "flooded"}}
    private, public = released(folder, "first", survey, content)
    private_again, public_again = released(folder, "second", changed, changed_content)

    clusters, again = (Prepared.load(layout.prepared).survey.clusters for layout in (private, private_again))
    own = clusters.set_index("id").loc[victim.id]
    secrets = (
        [37] if change == "recount" else [value for value in own[["count", "exposure", "households"]] if value > 9]
    )
    changes = [
        differences(figures(one), figures(other), len(clusters), len(again))
        for one, other in ((private.root, private_again.root), (public, public_again))
    ]
    assert "model/survey.json/people" in found_in(changes[0], secrets)
    assert any(name.startswith("methods.html") for name in found_in(changes[0], secrets))
    if suspects := found_in(changes[1], secrets):
        # An estimate in whole people can move by a secret through Monte Carlo error. A leak gives it under any seed.
        _, one = released(folder, "third", survey, content | {"seed": 2718})
        _, other = released(folder, "fourth", changed, changed_content | {"seed": 2718})
        reseeded = differences(figures(one), figures(other), len(clusters), len(again))
        assert suspects & found_in(reseeded, secrets) == set()
    for layout, copy in ((private, public), (private_again, public_again)):
        exact = [value for value in exact_statistics(layout).values() if value % 10]
        assert "validation/checks.csv/observed/0" in found_in(figures(layout.root), exact)
        assert found_in(figures(copy), exact) == set()
        people = f"{read_json(layout.model / 'survey.json')['people']:,.0f} people were"
        assert people in unpacked(layout.root / "report.html") and f">{people}" not in unpacked(copy / "report.html")
    if change != "recount":
        note, drawn = note_of(public_again), survey.id.nunique()
        assert f"Of {drawn} clusters that were drawn" in note_of(private_again.root) and "were drawn," not in note
        assert f"about {100 * round(1 - 1 / drawn, 2):g}%" in note and 0.01 < 1 / drawn < 0.02  # a step of 2 points
        assert not re.search(rf"{re.escape(victim.id)}|flooded|gpkg", note)
    has_off_map = "off_map_intercept" in (public / "model/summary.csv").read_text()
    assert has_off_map == (keys.get("model") != {"preset": "textbook"})


def test_a_cluster_that_is_left_out_cannot_be_found_by_differencing(tmp_path):
    check_two_releases(tmp_path, 1, "remove", model={"method": "approximate"}, age_sex=None)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["remove", "recount", "remove the unmapped"])
@pytest.mark.parametrize("seed", range(2, 8))
def test_no_figure_gives_a_cluster_over_many_surveys(tmp_path, seed, change):
    models = {6: {"model": {"preset": "textbook"}}, 7: {"model": {"method": "approximate"}}}
    check_two_releases(tmp_path, seed, change, **models.get(seed, {}))
