"""Plans and stores as folders. A store is a plan that has been predicted, and queries read nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from peoplegrid.age_sex.bands import Shares
from peoplegrid.core.errors import ResultsError
from peoplegrid.core.files import Arrays, atomic, load_array, read_json, save_array, sha256_of, write_json
from peoplegrid.draws.recipe import Features, Recipe
from peoplegrid.forecast.drift import Scales
from peoplegrid.forecast.inputs import Forecast, Rates
from peoplegrid.geo.coast import Coast
from peoplegrid.geo.coverage import Runs
from peoplegrid.geo.grid import Grid
from peoplegrid.households.rates import Households
from peoplegrid.population.plan import CountedAreas, Index, Membership, Plan, Squares
from peoplegrid.population.predicted import Predicted
from peoplegrid.predict.earlier_formats import converted

FORMAT = 5
# The parts that a plan may lack. Each is a folder with the name of its field.
OPTIONAL: dict[str, type[Arrays]] = {
    "coast": Coast,
    "squares": Squares,
    "land": Runs,
    "households": Households,
    "forecast": Forecast,
    "drift": Scales,
    "rates": Rates,
    "known": CountedAreas,
    "membership": Membership,
}
# The arrays that a part may lack, and the key of store.json that says that it has each.
ANNOUNCED = {"square_bin": "square_bins"} | {
    f"member_{name}": "members" for name in ("values", "bin", "first", "settings")
}
PLAN_ONLY = ("quantile_table.npy", "membership")


class Store(Predicted):
    """A store folder. Every file is mapped into memory at once, so that a later run cannot mix its own in."""

    def __init__(self, folder: Path) -> None:
        self.about = _read_about(folder)
        with _whole(folder):
            mean, block_sums = load_array(folder / "mean.npy"), load_array(folder / "block_sums.npy")
            super().__init__(**_read_parts(folder, self.about), mean=mean, block_sums=block_sums)


def read_plan(folder: Path) -> Plan:
    about = _read_about(folder)
    with _whole(folder):
        return Plan(**_read_parts(folder, about), quantile_table=load_array(folder / "quantile_table.npy"))


def fingerprint(folder: Path) -> str:
    """A hash of the arrays of the plan in a folder."""
    return str(_read_about(folder)["fingerprint"])


def write_plan(plan: Plan, folder: Path) -> None:
    with atomic(folder) as scratch:
        for field in fields(Plan):
            if isinstance(part := getattr(plan, field.name), Arrays):
                part.save(scratch / field.name)
        for name in ("groups", "extrapolated", "quantile_table"):
            save_array(scratch / f"{name}.npy", getattr(plan, name))
        if plan.shares:
            plan.shares.save(scratch / "age_sex")
        about = {"format": FORMAT, "name": plan.name, "seed": plan.seed, "fingerprint": sha256_of(scratch)}
        if_any = {
            "unvisited": plan.unvisited,
            "known_areas": plan.known and len(plan.known.count),
            "square_side": plan.square_side,
            "square_bins": plan.cells.square_bin is not None and plan.cells.square_bin.shape[1],
            "members": plan.recipe.member_settings is not None and len(plan.recipe.member_settings),
        }
        about |= {key: value for key, value in if_any.items() if value}
        about["parts"] = sorted(path.name for path in scratch.iterdir() if path.is_dir() and path.name not in PLAN_ONLY)
        write_json(scratch / "store.json", about | {"grid": asdict(plan.grid), "labels": plan.labels})


def _read_about(folder: Path) -> dict[str, Any]:
    if not (folder / "store.json").is_file():
        raise ResultsError(f"{folder} is not a finished store. Name the results folder of a run that made a map.")
    about: dict[str, Any] = read_json(folder / "store.json")
    if about["format"] > FORMAT:
        raise ResultsError(f"{folder} was written by a newer peoplegrid. Upgrade to open it.")
    return about


@contextmanager
def _whole(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, KeyError) as error:
        raise ResultsError(f"{folder} is damaged or incomplete ({error}). Copy it again, or repeat the run.") from error


def _read_parts(folder: Path, about: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Plan`. store.json says which there must be, so that a store that has lost one is refused."""
    arrays = {path.relative_to(folder).with_suffix("").as_posix(): load_array(path) for path in folder.rglob("*.npy")}
    if about["format"] < FORMAT:
        arrays, about = converted(arrays, about)

    def part(kind: type[Arrays], name: str) -> Any:
        present = [field.name for field in fields(kind) if field.default is not None or ANNOUNCED[field.name] in about]
        return kind(**{field: arrays[f"{name}/{field}"] for field in present})

    parts = {
        "name": about["name"],
        "grid": Grid(**about["grid"]),
        "labels": about["labels"],
        "unvisited": about.get("unvisited", []),
        "square_side": about.get("square_side", 0),
        "cells": part(Features, "cells"),
        "recipe": part(Recipe, "recipe"),
        "groups": arrays["groups"],
        "index": part(Index, "index"),
        "mapped": part(Runs, "mapped"),
        "extrapolated": arrays["extrapolated"],
        "shares": Shares.load(folder / "age_sex") if "age_sex" in about["parts"] else None,
    }
    present = {*about["parts"], *(name for name in PLAN_ONLY if (folder / name).exists())}
    return parts | {name: part(kind, name) for name, kind in OPTIONAL.items() if name in present}
