from tests.io.conftest import server

__all__ = ["server"]
