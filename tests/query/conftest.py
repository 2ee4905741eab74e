import pytest

from tests.query.support import make_results, make_shares


@pytest.fixture(scope="session")
def results(tmp_path_factory):
    return make_results(tmp_path_factory.mktemp("results"))


@pytest.fixture(scope="session")
def aged(tmp_path_factory):
    """The same country with age and sex."""
    return make_results(tmp_path_factory.mktemp("aged"), shares=make_shares())
