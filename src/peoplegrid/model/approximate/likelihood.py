"""Asking Stan for the derivatives of the likelihood, with each row averaged over its cavity."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peoplegrid.model.approximate.latent import Normal
from peoplegrid.model.stan.gradients import first_draw, gradients, stan_json

NUDGE = 2**-8  # of finite differences; predictors and hyperparameters are all logs or probits
DIGITS = 8


@dataclass(frozen=True)
class Derivatives:
    """Of the log likelihood and the hyperprior. Lists have an entry for each linear predictor."""

    gradient: np.ndarray  # by the hyperparameters
    slope: list[np.ndarray]  # by each row's cavity mean
    curvature: list[np.ndarray]  # minus the second derivative by the same
    hessian: np.ndarray  # of the hyperparameters; this and the next are empty unless they were asked for
    cross: list[np.ndarray]  # (rows, hyperparameters): how each slope changes with them


class Likelihood:
    """`program` is a compiled stan/*_marginal.stan, and `folder` takes its files."""

    def __init__(self, program: Path, data: dict[str, Any], normals: list[Normal], folder: Path) -> None:
        self.program, self.data, self.normals, self.file = program, data, normals, folder / "data.json"
        self.ends = np.cumsum([len(normal.latent.offset) for normal in normals])

    def _write(self, n_hyper: int) -> None:
        cavities = {
            "n_hyper": n_hyper,
            "n_rows": self.ends[-1],
            "cavity_mean": np.concatenate([normal.latent.offset + normal.cavity_mean for normal in self.normals]),
            "cavity_variance": np.concatenate([normal.cavity_variance for normal in self.normals]),
        }
        self.file.write_bytes(stan_json(self.data | cavities))

    def derivatives(self, hyper: np.ndarray, *, with_hessian: bool) -> Derivatives:
        """Given the cavities, clusters are independent. So all rows of one predictor are nudged at once."""
        k, n_predictors = len(hyper), len(self.normals)
        rows = [slice(k + end - size, k + end) for end, size in zip(self.ends, np.diff([0, *self.ends]), strict=True)]
        points = np.zeros((1 + n_predictors + k * with_hessian, k + self.ends[-1]))
        points[:, :k] = hyper
        for point, own in zip(points[1:], rows, strict=False):
            point[own] = NUDGE
        points[1 + n_predictors :, :k] += NUDGE * np.eye(k * with_hessian, k)
        self._write(k)
        found = gradients(self.program, self.file, points, DIGITS)
        if not np.isfinite(found).all():
            raise FloatingPointError("the gradient of the likelihood is not finite")
        change = (found[1:] - found[0]) / NUDGE
        by_hyper = change[n_predictors:]
        return Derivatives(
            gradient=found[0, :k],
            slope=[found[0, own] for own in rows],
            curvature=[-change[number, own] for number, own in enumerate(rows)],
            hessian=by_hyper[:, :k],
            cross=[by_hyper[:, own].T for own in rows],
        )

    def transformed(self, hyper: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """The values of some of the program's transformed parameters."""
        self._write(len(hyper))
        return first_draw(self.program, self.file, {"hyper": hyper, "shift": np.zeros(self.ends[-1])}, names)


FAILURES = (FloatingPointError, np.linalg.LinAlgError, subprocess.CalledProcessError)
