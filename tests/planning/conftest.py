from tests.query.conftest import aged, results

__all__ = ["aged", "results"]
