"""What the store keeps so that a query can ask for any date."""

from dataclasses import dataclass

import numpy as np

from peoplegrid.core.files import Arrays


@dataclass(frozen=True)
class Forecast(Arrays):
    target: np.ndarray  # (): the date of the map
    yearly: np.ndarray  # (smallest regions, draws): log growth a year
