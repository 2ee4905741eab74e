"""Stages and yardsticks that a benchmark calls get one thread of linear algebra, as the workflow's jobs do."""

import os

# Before NumPy loads, and without peoplegrid, which may be that of another checkout.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", OMP_NUM_THREADS="1")
