"""What a results folder says of its run, read once for the report, the README and the STAC item."""

import contextlib
import datetime
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyogrio

from peoplegrid.age_sex.bands import select
from peoplegrid.config import Config
from peoplegrid.config.about import About
from peoplegrid.config.root import unmapped_layers
from peoplegrid.core.dates import as_date
from peoplegrid.core.errors import InputError
from peoplegrid.core.files import read_json
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.language import stored
from peoplegrid.prepare.prepared import Prepared
from peoplegrid.query.ids import shown_names
from peoplegrid.query.results import Results
from peoplegrid.query.summaries import total_off_map
from peoplegrid.report.sites import Sites

USUAL_GROUPS = ("under1", "under5", "5_14", "15_64", "65plus", "f", "m")
NAMES = dict.fromkeys(("parameter", "covariate", "type", "group", "region", "variant", "layer", "near_copies"), str)
NAMES |= dict.fromkeys(("grouping", "name", "zones", "id"), str)


def read_output(path: Path) -> pd.DataFrame:
    """One of our own tables. Names such as NA and 01 stay as they are."""
    return pd.read_csv(path, dtype=NAMES, keep_default_na=False, na_values=[""])


def read_zones(path: Path, *, shapes: bool) -> pd.DataFrame:
    """With a column `shown`, which is what a reader calls each zone."""
    zones = pyogrio.read_dataframe(path, layer=0, read_geometry=shapes)
    return zones.assign(shown=shown_names(zones))


@dataclass(frozen=True)
class Facts:
    config: Config
    layout: Layout
    sites: Sites
    is_public: bool = False

    @classmethod
    def of_run(cls, config: Config, layout: Layout) -> Self:
        return cls(config, layout, Sites.load(layout))

    def table(self, name: str) -> pd.DataFrame | None:
        path = self.layout.root / f"{name}.csv"
        return read_output(path) if path.exists() else None

    def record(self, name: str) -> dict[str, Any]:
        path = self.layout.root / f"{name}.json"
        return read_json(path) if path.exists() else {}

    @property
    def about(self) -> About:
        return self.config.about.titled(self.config.name)

    @property
    def shows_survey(self) -> bool:
        return self.config.survey is not None and not self.is_public

    @property
    def units(self) -> str:
        """What the model was fitted to."""
        return stored("clusters") if self.config.survey else stored("counted areas")

    @cached_property
    def survey(self) -> dict[str, Any]:
        return self.record("model/survey")

    @cached_property
    def mapped_weights(self) -> dict[str, float]:
        """The weight of each variant that is mapped."""
        comparison = self.table("validation/comparison")
        if comparison is None or not self.config.validation.stack:
            return {MAIN: 1.0}
        used = comparison[comparison.stacking_weight > 0]
        return dict(zip(used.variant, used.stacking_weight, strict=True))

    @property
    def is_textbook(self) -> bool:
        """Whether the textbook preset makes half of the map or more."""
        variants = self.config.variants
        return sum(weight for name, weight in self.mapped_weights.items() if variants[name].preset == "textbook") >= 0.5

    @cached_property
    def results(self) -> Results | None:
        return None if unmapped_layers(self.config) else Results(self.layout)

    @cached_property
    def groups(self) -> list[str]:
        """The run's own age-sex groups, then the usual ones that its bands allow."""
        shares = self.results and self.results.store.shares
        if not shares:
            return []
        groups = list(shares.groups)
        for group in USUAL_GROUPS:
            with contextlib.suppress(InputError):
                if group not in groups and select(shares.bands, group).any():
                    groups.append(group)
        return groups

    @cached_property
    def totals(self) -> pd.DataFrame | None:
        """The whole area's people, indexed by `all`, and by each group and band."""
        if self.results is None:
            return None
        groups = list(dict.fromkeys(["all", *self.groups, *self.results.groups, *self.results.bands]))
        return pd.DataFrame(self.results.total(group=groups)).set_axis(groups)

    def total_of(self, group: str) -> pd.Series | None:
        """None if the run has no map, or no such group."""
        return self.totals.loc[group] if self.totals is not None and group in self.totals.index else None

    @property
    def total(self) -> pd.Series | None:
        return self.total_of("all")

    @cached_property
    def off_map(self) -> pd.Series | None:
        """The people off the settlement map, if the model has any."""
        return total_off_map(self.results.population) if self.results and self.results.store.squares else None

    @property
    def design_based(self) -> dict[str, float] | None:
        """The survey's own estimate, for its own date. Counted areas are no sample, so they give none."""
        return self.survey.get("design_based") if self.config.survey else None

    @property
    def expansion(self) -> dict[str, float] | None:
        """The people in the sampling frame, from the counts and their weights alone."""
        return self.survey.get("expansion")

    @cached_property
    def outside_frame(self) -> float | None:
        """The share of the map's people who live outside the sampling frame, if there is one."""
        if not (self.expansion and self.results):
            return None
        store, frame = self.results.store, Prepared.load(self.layout.prepared).frame
        assert frame is not None
        return float(np.average(frame.lacks(store.cells.row, store.cells.col, store.grid.width), weights=store.mean))

    @property
    def total_in_frame(self) -> pd.Series:
        """The model's people there, at the survey's date."""
        assert self.total_when_surveyed is not None and self.outside_frame is not None
        return self.total_when_surveyed[["mean", "q025", "q975"]] * (1 - self.outside_frame)

    @cached_property
    def surveyed(self) -> float | None:
        """The date to which the fit refers, if the map has one."""
        forecast = self.results and self.results.store.forecast
        return float(forecast.surveyed) if forecast else None

    @cached_property
    def total_when_surveyed(self) -> pd.Series | None:
        return self.results.total(year=self.surveyed).iloc[0] if self.results and self.surveyed else self.total

    @property
    def date(self) -> datetime.date | None:
        """That of the map, if the run was given one."""
        return as_date(self.config.projection.target) if self.config.projection else None

    @cached_property
    def zones(self) -> dict[str, pd.DataFrame]:
        paths = {key: self.layout.zones / f"{key}.gpkg" for key in self.config.zones}
        return {key: read_zones(path, shapes=False) for key, path in paths.items() if path.exists()}

    def zone_name(self, key: str, id: str) -> str:
        """What a reader calls a zone of the set `key`. A level of regions is no such set, and its ids are names."""
        zones = self.zones.get(key)
        return id if zones is None else next(iter(zones["shown"][zones["id"] == id]), id)
