"""Stages and yardsticks that a benchmark calls get one thread of linear algebra, as the workflow's jobs do."""

import os

from peoplegrid.core.threads import ONE_BLAS_THREAD

os.environ.update(ONE_BLAS_THREAD)  # before NumPy loads
