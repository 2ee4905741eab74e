"""For the fork server to import. Numba loads its compiler when a first kernel is called, even a cached one."""

import numba

numba.njit(lambda: None)()
