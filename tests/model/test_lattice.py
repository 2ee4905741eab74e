import numpy as np

from peoplegrid.model.lattice import LEVEL, corners, field_and_lattice, remote_cells


def test_the_nodes_of_clusters_without_a_place_stay_on_their_lattice_in_a_huge_survey():
    keys, _ = corners(LEVEL, 0, *remote_cells(np.arange(500_000)))
    assert not np.any(field_and_lattice(keys)[1])
    assert len(np.unique(keys[:, :60_000])) == 4 * 60_000
