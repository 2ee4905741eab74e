"""Asking Stan for the derivatives of the likelihood, with each row averaged over its cavity."""

import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from peoplegrid.core.threads import in_threads
from peoplegrid.model.approximate.latent import NormalPosterior
from peoplegrid.model.approximate.parts import SurveyPart, split
from peoplegrid.model.stan.gradients import first_draw, generated, gradients, stan_json

T = TypeVar("T")
NUDGE = 2**-8  # of finite differences; predictors and hyperparameters are all logs or probits
DIGITS = 8
FAILURES = (FloatingPointError, np.linalg.LinAlgError, subprocess.CalledProcessError)


@dataclass(frozen=True)
class Derivatives:
    """Of the log likelihood and the hyperprior. Lists have an entry for each linear predictor."""

    gradient: np.ndarray  # by the hyperparameters
    slope: list[np.ndarray]  # by each row's cavity mean
    curvature: list[np.ndarray]  # minus the second derivative by the same
    # These two are empty unless they were asked for. They come from the first part, which stands for all.
    hessian: np.ndarray  # of the hyperparameters
    cross: list[tuple[np.ndarray, np.ndarray]]  # rows, and the (rows, hyperparameters) derivatives of their slopes


class Likelihood:
    """`program` is the compiled stan/default_marginal.stan, and `folder` takes its files."""

    def __init__(
        self, program: Path, data: dict[str, Any], normals: list[NormalPosterior], folder: Path, threads: int
    ) -> None:
        self.program, self.normals, self.folder, self.threads = program, normals, folder, threads
        self.data, self.parts, sizes = data, split(data), [len(normal.latent.offset) for normal in normals]
        self.first_row, self.predictor = np.cumsum([0, *sizes]), np.repeat(np.arange(len(sizes)), sizes)

    def _each_part(self, call: Callable[[SurveyPart, Path], T]) -> list[T]:
        """Call with each part and the file of its data, which holds the present cavities."""
        mean = np.concatenate([normal.latent.offset + normal.cavity_mean for normal in self.normals])
        variance = np.concatenate([normal.cavity_variance for normal in self.normals])

        def work(number: int) -> T:
            part, file = self.parts[number], self.folder / str(number) / "data.json"
            file.parent.mkdir(exist_ok=True)
            cavities = {
                "n_rows": len(part.rows),
                "cavity_mean": mean[part.rows],
                "cavity_variance": variance[part.rows],
            }
            file.write_bytes(stan_json(_shortened(part.data | cavities)))
            return call(part, file)

        return list(in_threads(work, range(len(self.parts)), self.threads))

    def derivatives(self, hyper: np.ndarray, *, with_hessian: bool) -> Derivatives:
        """Given the cavities, clusters are independent. So all rows of one predictor are nudged at once."""
        k, n_predictors, first = len(hyper), len(self.normals), self.parts[0]

        def differences(part: SurveyPart, file: Path) -> np.ndarray:
            """The gradient, then its derivatives by each predictor, then any by the hyperparameters."""
            n_nudged = k if with_hessian and part is first else 0
            points = np.zeros((1 + n_predictors + n_nudged, k + len(part.rows)))
            points[:, :k] = hyper
            points[1 + self.predictor[part.rows], k + np.arange(len(part.rows))] = NUDGE
            points[1 + n_predictors :, :k] += NUDGE * np.eye(n_nudged, k)
            found = gradients(self.program, file, points, DIGITS)
            found[1:] = (found[1:] - found[0]) / NUDGE
            return found

        by_part = self._each_part(differences)
        slope, curvature = np.empty((2, len(self.predictor)))
        for part, found in zip(self.parts, by_part, strict=True):
            slope[part.rows] = found[0, k:] / len(self.parts)
            by_own_predictor = found[1 + self.predictor[part.rows], k + np.arange(len(part.rows))]
            curvature[part.rows] = -by_own_predictor / len(self.parts)
        by_hyper, is_own = by_part[0][1 + n_predictors :], self.predictor[first.rows] == np.c_[:n_predictors]
        return Derivatives(
            gradient=np.mean([found[0, :k] for found in by_part], axis=0),
            slope=np.split(slope, self.first_row[1:-1]),
            curvature=np.split(curvature, self.first_row[1:-1]),
            hessian=by_hyper[:, :k],
            cross=[(first.rows[own] - self.first_row[j], by_hyper[:, k:][:, own].T) for j, own in enumerate(is_own)],
        )

    def by_cluster(self, hyper: np.ndarray, name: str) -> np.ndarray:
        """A transformed parameter of the program that has an entry for each of the first clusters."""

        def values(part: SurveyPart, file: Path) -> np.ndarray:
            return first_draw(self.program, file, {"hyper": hyper, "shift": np.zeros(len(part.rows))}, name)

        by_part = self._each_part(values)
        rows = np.concatenate([part.rows[: len(found)] for part, found in zip(self.parts, by_part, strict=True)])
        return np.concatenate(by_part)[np.argsort(rows)]

    def pointwise(self, hyper: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The program's generated quantities, for draws of the hyperparameters and of the rows themselves."""
        file, none = self.folder / "data.json", np.zeros(rows.shape[1])
        file.write_bytes(stan_json(self.data | {"n_rows": len(none), "cavity_mean": none, "cavity_variance": none}))
        return generated(self.program, file, {"hyper": hyper, "shift": rows})


def _shortened(data: dict[str, Any]) -> dict[str, Any]:
    """In single precision, which halves the text that Stan reads anew in every iteration."""
    return {
        name: value.astype(np.float32) if isinstance(value, np.ndarray) and value.dtype == np.float64 else value
        for name, value in data.items()
    }
