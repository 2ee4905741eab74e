"""Counts of part of a cluster, and clusters that are left out."""

import numpy as np
import pandas as pd
import pytest

from peoplegrid.config.survey import SurveyConfig
from peoplegrid.core.errors import InputError
from peoplegrid.core.findings import Findings
from peoplegrid.prepare.survey.clusters import read_clusters

N = 400


def read(folder, clusters, listing=None, listing_keys=None, **keys):
    clusters.to_csv(folder / "clusters.csv", index=False)
    if listing is not None:
        listing.to_csv(folder / "listing.csv", index=False)
        keys["listing"] = {"path": str(folder / "listing.csv"), "size": "size"} | (listing_keys or {})
    findings = Findings()
    table = read_clusters(SurveyConfig(path=str(folder / "clusters.csv"), **keys), findings).table
    findings.raise_errors()
    return table, findings


@pytest.fixture(scope="module")
def census():
    rng = np.random.default_rng(0)
    households = np.rint(rng.lognormal(np.log(50), 0.6, N)).astype(int)
    listing = pd.DataFrame(
        {"cluster": np.repeat(np.arange(N), households), "size": 1 + rng.poisson(3.5, households.sum())}
    )
    return pd.DataFrame({"id": np.arange(N), "hh": households}), listing


@pytest.fixture(scope="module")
def small_census(census):
    clusters, listing = census
    return clusters[:40], listing[listing.cluster < 40]


def test_a_sample_of_households_is_scaled_up_with_its_true_error(tmp_path, census):
    clusters, listing = census
    truth = listing.groupby("cluster")["size"].sum().to_numpy()
    table, _ = read(tmp_path, clusters, listing.groupby("cluster").head(25), households="hh")
    is_whole = (clusters.hh <= 25).to_numpy()
    assert is_whole.any() and (table["count"] == truth)[is_whole].all() and (table.count_variance[is_whole] == 0).all()
    assert table["count"].sum() == pytest.approx(truth.sum(), rel=0.01)
    z = np.log(table["count"] / truth)[~is_whole] / np.sqrt(table.count_variance[~is_whole])
    assert z.std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("answered", [1, 0.96], ids=["all answered", "some did not"])
def test_a_capped_listing_is_refused_with_the_remedy(tmp_path, census, answered):
    clusters, listing = census
    capped = listing.groupby("cluster").head(25).sample(frac=answered, random_state=0)
    with pytest.raises(InputError, match=r"25 households.*survey\.households"):
        read(tmp_path, clusters, capped)


def test_a_complete_listing_is_taken_as_it_is(tmp_path, census):
    clusters, listing = census
    np.testing.assert_array_equal(
        read(tmp_path, clusters, listing)[0]["count"], listing.groupby("cluster")["size"].sum()
    )


def test_fewer_households_than_are_listed_are_refused(tmp_path, census):
    clusters, listing = census
    with pytest.raises(InputError, match="`hh` is below the number"):
        read(tmp_path, clusters.assign(hh=clusters.hh - (clusters.id == 7)), listing, households="hh")


def test_vacant_dwellings_and_codes_do_not_scale_a_complete_listing(tmp_path, small_census):
    clusters, listing = small_census
    with_vacant = pd.concat([listing, pd.DataFrame({"cluster": [0, 0, 1], "size": 0})])
    for stated in (clusters.hh, with_vacant.groupby("cluster").size()):
        table, _ = read(tmp_path, clusters.assign(hh=stated), with_vacant, households="hh")
        np.testing.assert_array_equal(table["count"], listing.groupby("cluster")["size"].sum())
        np.testing.assert_array_equal(table.households, clusters.hh)
    with pytest.raises(InputError, match="looks like a code"):
        read(tmp_path, clusters.assign(hh=clusters.hh.where(clusters.id > 2, 999)), listing, households="hh")


def test_rows_of_persons_are_not_taken_for_households_nor_the_reverse(tmp_path, small_census):
    clusters, listing = small_census
    persons, no_size = listing.loc[listing.index.repeat(listing["size"])], {"size": None}
    table, _ = read(tmp_path, clusters, persons, no_size, households="hh")
    np.testing.assert_array_equal(table["count"], listing.groupby("cluster")["size"].sum())
    with pytest.raises(InputError, match="a row for each person"):
        read(tmp_path, clusters, persons)
    with pytest.raises(InputError, match=r"only 1\.00 people for each household"):
        read(tmp_path, clusters, listing, no_size, households="hh")


def test_the_persons_of_some_households_do_not_pass_for_the_whole_cluster(tmp_path, small_census):
    clusters, listing = small_census
    clusters, capped = clusters.assign(hh=clusters.hh.clip(upper=80)), listing.groupby("cluster").head(25)
    persons = capped.loc[capped.index.repeat(capped["size"])]
    with pytest.raises(InputError, match="only some households"):
        read(tmp_path, clusters, persons, {"size": None}, households="hh")
    shares = clusters.assign(share=(25 / clusters.hh).clip(upper=1).round(6))
    table, _ = read(tmp_path, shares, persons, {"size": None}, households="hh", coverage="share")
    assert table["count"].sum() == pytest.approx(4.5 * clusters.hh.sum(), rel=0.04)


def test_a_round_that_is_not_used_does_not_add_its_listing(tmp_path):
    clusters = pd.DataFrame({"id": list("abab"), "round": [1, 1, 2, 2]})
    listing, second = clusters.rename(columns={"id": "cluster"}).assign(size=[3, 4, 5, 6]), {"where": {"round": 2}}
    with pytest.raises(InputError, match=r"differ in `round`.*listing\.where"):
        read(tmp_path, clusters, listing, **second)
    assert read(tmp_path, clusters, listing, second, **second)[0]["count"].tolist() == [5, 6]
    assert read(tmp_path, clusters, listing[2:], **second)[0]["count"].tolist() == [5, 6]


def test_weights_that_are_not_used_are_reported(tmp_path):
    clusters = pd.DataFrame({"population": [10, 20], "weight": [1, 9], "stratum": "settled"})
    assert "set `survey.weight`" in read(tmp_path, clusters)[1].warnings[0]
    assert not read(tmp_path, clusters, weight="weight")[1].warnings


def test_a_counted_share_is_scaled_up_and_trusted_less(tmp_path):
    clusters = pd.DataFrame({"id": list("abcd"), "population": [100, 100, 100, 0], "share": [1, 0.5, None, 0.5]})
    table, _ = read(tmp_path, clusters, coverage="share")
    assert table["count"].tolist() == [100, 200, 100, 0]
    assert (table.count_variance > 0).tolist() == [False, True, False, True]
    with pytest.raises(InputError, match=r"Write 0\.8 for 80%"):
        read(tmp_path, clusters.assign(share=80), coverage="share")


def test_excluded_clusters_are_left_out_with_their_reason_and_their_faults(tmp_path):
    clusters = pd.DataFrame({"id": ["EA1", "EA2", "07"], "population": [10, -1, 30]})
    table, findings = read(tmp_path, clusters, exclude={"ea2": "flooded"})
    assert table.id.tolist() == ["EA1", "07"] and "The cluster ea2 is left out: flooded" in findings.warnings
    with pytest.raises(InputError, match="names EA9"):
        read(tmp_path, clusters, exclude={"EA9": "flooded"})


def test_households_come_from_a_listing_or_from_a_column_with_gaps(tmp_path, census):
    clusters, listing = census
    vacant = pd.DataFrame({"cluster": [0, 0], "size": 0})
    np.testing.assert_array_equal(read(tmp_path, clusters, pd.concat([listing, vacant]))[0].households, clusters.hh)
    sampled = read(tmp_path, clusters, listing.groupby("cluster").head(25), households="hh")[0]
    np.testing.assert_allclose(sampled.households, clusters.hh)
    beside = clusters.assign(population=4 * clusters.hh, hh=clusters.hh.where(clusters.id != 3))
    np.testing.assert_array_equal(read(tmp_path, beside, households="hh")[0].households, beside.hh)
    with pytest.raises(InputError, match="more households than there are people"):
        read(tmp_path, clusters.assign(population=clusters.hh - 1), households="hh")


def test_a_survey_with_no_people_counts_its_households(tmp_path, census):
    table, findings = read(tmp_path, census[0], households="hh")
    assert table["count"].tolist() == census[0].hh.tolist() and "households" not in table
    assert "every estimate is of households" in findings.warnings[0]
    with pytest.raises(InputError, match="persons"):
        read(tmp_path, census[0], households="hh", count="persons")


def test_a_revisit_takes_the_listed_households_that_are_nearest_in_time(tmp_path):
    clusters = pd.DataFrame({"id": list("aab"), "day": ["2020-03-01", "2024-03-01", "2020-03-01"]})
    days = ["2024-03-09", "2020-02-27", "2024-02-20", "2020-03-02"]
    listing = pd.DataFrame({"cluster": list("aaab"), "day": days, "size": [5, 3, 4, 2]})
    table, _ = read(tmp_path, clusters, listing, date="day")
    assert table[["id", "count", "households"]].to_numpy().tolist() == [["a", 3, 1], ["a", 9, 2], ["b", 2, 1]]
    with pytest.raises(InputError, match="no column `day`"):
        read(tmp_path, clusters, listing.drop(columns="day"), date="day")


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, {}, r"duplicate cluster ids.*survey\.date"),
        ({"year": 2020}, {"date": "year"}, "on one date"),
        ({"lon": [3.0, 3.5]}, {"date": "year"}, "lies elsewhere"),
        ({"fold": [1, 2]}, {"date": "year", "fold": "fold"}, "different folds"),
    ],
)
def test_a_repeated_id_that_is_no_revisit_is_refused(tmp_path, changes, keys, message):
    clusters = pd.DataFrame({"id": "a", "year": [2020, 2024], "population": 9, "lon": [3.0, 3.001], "lat": 7.0})
    assert len(read(tmp_path, clusters, date="year")[0]) == 2
    with pytest.raises(InputError, match=message):
        read(tmp_path, clusters.assign(**changes), **keys)
