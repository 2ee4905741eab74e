"""Tables of rates, and dated results of the made-up country."""

from dataclasses import replace

import numpy as np
import pandas as pd

import peoplegrid
from peoplegrid.config.model import Projection
from peoplegrid.forecast.setup import Setup
from peoplegrid.model.adjustments import adjustments
from peoplegrid.predict.dating import with_forecast
from peoplegrid.prepare.prepared import Survey
from tests.predict.helpers import add_counts, mapped, planned
from tests.support import change_plan, configured, make_country

SURVEYED, DRAWS = 2020.0, 200
AGE_STARTS = np.array([0, 1, *range(5, 101, 5)])
GROWTH = {"mean": 0.03, "sd": 0.005}
COUNTRY = replace(make_country(), survey=Survey(pd.DataFrame(), None))


def life_table():
    female = 0.04 * np.exp(-2.0 * AGE_STARTS) + 0.001 + 0.00004 * np.exp(0.09 * AGE_STARTS)
    return pd.DataFrame({"age": AGE_STARTS, "mxF": female, "mxM": 1.2 * female})


def birth_table():
    ages = [f"{start}-{start + 4}" for start in range(15, 50, 5)]
    return pd.DataFrame({"age": ages, "asfr": [0.07, 0.17, 0.19, 0.15, 0.09, 0.04, 0.01]})


def saved(table, path):
    table.to_csv(path, index=False)
    return {"path": str(path)}


def with_rates(folder):
    return {"mortality": saved(life_table(), folder / "m.csv"), "fertility": saved(birth_table(), folder / "f.csv")}


def set_up(**keys):
    projection = Projection(**{"surveyed": SURVEYED, "target": 2025} | keys)
    adjust = adjustments(configured().model_copy(update={"projection": projection}), COUNTRY)
    return Setup.read(projection, adjust), adjust


def dated(folder, counted=(), date=2025, plan=None, is_floor=False, **keys):
    """Results with a projection. `counted` areas were counted at `date`."""
    layout, (setup, adjust) = planned(folder / "results", is_dated=True, **plan or {"ages": True}), set_up(**keys)
    yearly = adjust.mean[:, None] + adjust.sd[:, None] * np.random.default_rng(0).normal(size=(len(adjust.sd), DRAWS))
    change_plan(layout, with_forecast, setup, yearly)
    if counted:
        add_counts(layout, counted, is_floor, date=date)
    return peoplegrid.open(mapped(layout, coarser=[10]).root)
