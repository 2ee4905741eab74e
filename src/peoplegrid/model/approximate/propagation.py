"""The iterations of the approximate fit, its checks, and its draws. docs/methods.md describes the method."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from peoplegrid.core.errors import FitError
from peoplegrid.model.approximate.latent import Latent, NormalPosterior
from peoplegrid.model.approximate.likelihood import FAILURES, NUDGE, Derivatives, Likelihood

MOST_ITERATIONS = 100  # a fit that settles usually takes 10 to 25
# These two are in sds of the hyperparameters' prior: the longest step, and how far they move before their curvature is
# measured again.
LONGEST_STEP, STALE_AFTER = 1.0, 0.5
GAINS = (0.25, 3)  # the least and the most that a Newton step is multiplied by
# The fit has settled when no hyperparameter's Newton step is longer than this many posterior sds, or else NEGLIGIBLE;
# and when the root mean square of the rows' mismatch is below this many of their sds.
SETTLED_HYPER, SETTLED_ROWS, NEGLIGIBLE = 0.2, 0.02, 0.01
# The negative precision that the density's sites may drop, as a share of the rest. Its sds are then 10% too small.
MOST_DROPPED = 0.2


class UntrustedError(FitError):
    """The approximation failed one of its own checks. The message is a clause that says which."""


@dataclass(frozen=True)
class Problem:
    """A model as the approximate fit sees it."""

    data: dict[str, Any]  # for its Stan program, but for the cavities
    latents: list[Latent]  # in the order of that program's rows
    start: np.ndarray  # of the hyperparameters
    prior_root: np.ndarray  # a square root of their prior covariance
    scales: Callable[[np.ndarray], np.ndarray]  # from (..., hyperparameters) to the (..., terms) sds of `term_of`


@dataclass(frozen=True)
class Approximation:
    hyper: np.ndarray  # (draws, hyperparameters)
    coefficients: list[np.ndarray]  # for each linear predictor, float32 (draws, coefficients) in its unit
    slip_odds: np.ndarray  # at the mode
    log_lik: np.ndarray | None  # (draws, clusters and then rows off the map)
    diagnostics: dict[str, Any]


def approximate(
    program: Path, problem: Problem, draws: int, threads: int, rng: np.random.Generator, is_pointwise: bool
) -> Approximation:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="peoplegrid-stan-") as folder:
        try:
            search = _Search(program, problem, Path(folder), threads)
            diagnostics = search.run()
            slip_odds = search.likelihood.by_cluster(search.hyper, "slip_odds")
            hyper, coefficients = search.draws(draws, rng)
            diagnostics["seconds"] = time.perf_counter() - started
            log_lik = search.pointwise(hyper, coefficients) if is_pointwise else None
        except FAILURES as error:
            raise UntrustedError(f"its arithmetic broke down ({error})") from error
    return Approximation(hyper, coefficients, slip_odds, log_lik, diagnostics)


class _Search:
    """Each iteration updates every site, and takes one Newton step on the hyperparameters' marginal posterior."""

    def __init__(self, program: Path, problem: Problem, folder: Path, threads: int) -> None:
        self.problem, self.hyper = problem, problem.start.copy()
        self.normals = [NormalPosterior(latent) for latent in problem.latents]
        self.likelihood = Likelihood(program, problem.data, self.normals, folder, threads)
        self.prior_sd = np.linalg.norm(problem.prior_root, axis=1)
        self.last_step, self.gain, self.travelled = np.zeros(len(self.hyper)), np.ones(len(self.hyper)), np.inf

    def _scales(self, hyper: np.ndarray) -> np.ndarray:
        """Each term's scale, and then that of `CONSTANT`."""
        return np.concatenate([self.problem.scales(hyper), np.ones_like(hyper[..., :1])], axis=-1)

    def run(self) -> dict[str, Any]:
        """Iterate until the fit has settled, check it, and return its diagnostics."""
        for iteration in range(1, MOST_ITERATIONS + 1):
            scales = self._scales(self.hyper)
            for normal in self.normals:
                normal.refresh(scales, self.likelihood.threads)
            is_first = iteration == 1  # the sites are only guesses, so the hyperparameters wait
            found = self.likelihood.derivatives(self.hyper, with_hessian=not is_first and self.travelled > STALE_AFTER)
            if not is_first:
                step = self._newton_step(found, scales)
                if self._has_settled(found, step):
                    return self._checked(iteration)
                self._move(step)
            for normal, slope, curvature in zip(self.normals, found.slope, found.curvature, strict=True):
                normal.update_sites(slope, curvature)
        raise UntrustedError(f"it did not settle in {MOST_ITERATIONS} iterations")

    def _newton_step(self, found: Derivatives, scales: np.ndarray) -> np.ndarray:
        nudged = self._scales(self.hyper + NUDGE * np.eye(len(self.hyper)))
        jacobian = np.log(nudged / scales).T / NUDGE  # of the terms' log scales
        self.is_scale = jacobian.any(axis=0)
        size, used = self._sizes(len(scales))
        if len(found.hessian):
            # Far above its mode, a scale's curvature lies between these two, and MacKay's step takes it in one.
            self._measure_curvature(found, jacobian, np.maximum(size, np.sqrt(np.abs(size * used))))
        return np.asarray(self.root @ (self.root.T @ (found.gradient + (size - used) @ jacobian)))

    def _has_settled(self, found: Derivatives, step: np.ndarray) -> bool:
        # The curvature may overstate what the survey adds to the prior, and steps then fall short by that factor.
        sd = np.linalg.norm(self.root, axis=1)
        tolerance = np.maximum(SETTLED_HYPER * sd * sd / self.prior_sd, NEGLIGIBLE)
        tolerance *= np.sqrt(len(self.likelihood.parts))  # the curvature comes from one part, and is that much noisier
        mismatches = (normal.mismatch(slope) for normal, slope in zip(self.normals, found.slope, strict=True))
        return bool((np.abs(step) * np.maximum(self.gain, 1) < tolerance).all()) and all(
            np.mean(rows**2) < SETTLED_ROWS**2 for rows in mismatches
        )

    def _move(self, step: np.ndarray) -> None:
        """Take a step. The curvature is rough and the sites lag behind, so each hyperparameter has a gain of its own.

        The gain grows while its steps keep their direction, and is halved when they turn back.
        """
        turn = step * self.last_step
        self.gain = np.clip(self.gain * np.select([turn > 0, turn < 0], [1.4, 0.5], 1), *GAINS)
        self.last_step = np.clip(self.gain * step, -LONGEST_STEP * self.prior_sd, LONGEST_STEP * self.prior_sd)
        self.hyper += self.last_step
        self.travelled += np.abs(self.last_step / self.prior_sd).max()

    def _checked(self, iterations: int) -> dict[str, Any]:
        density = self.normals[0]
        dropped = float(density.latent.weight @ density.dropped / (density.latent.weight @ density.site_precision))
        if dropped > MOST_DROPPED:
            raise UntrustedError("too many counts could be either ordinary or outliers")
        return {"iterations": iterations, "dropped_precision": dropped}

    def _sizes(self, n_terms: int) -> tuple[np.ndarray, np.ndarray]:
        """For each term: its squared means over their prior variance, and how many of them the survey determines.

        Their difference is the derivative of the log marginal likelihood by the term's log scale.
        """
        size = sum(
            normal.by_term(normal.prior * normal.mean * (normal.mean - normal.prior_mean), n_terms)
            for normal in self.normals
        )
        used = sum(normal.by_term(1 - normal.prior * normal.variance, n_terms) for normal in self.normals)
        return np.asarray(size), np.asarray(used)

    def _measure_curvature(self, found: Derivatives, jacobian: np.ndarray, size: np.ndarray) -> None:
        """The hyperparameters' precision, as the average information of REML (Gilmour, Thompson and Cullis 1995).

        It is the curvature with the coefficients held, less half of what they absorb by following the hyperparameters.
        The cavities already allow for each row's own part in that, so it is added back.
        """
        information = -found.hessian + jacobian.T * (2 * size) @ jacobian
        self.sensitivity = []  # of each predictor's means to the hyperparameters
        for normal, (rows, cross) in zip(self.normals, found.cross, strict=True):
            on_sites = cross / normal.kept[rows, None]
            pull = normal.pull(rows, on_sites, jacobian)
            information += (on_sites.T * normal.row_variance[rows] @ on_sites - pull.T @ normal.solve(pull)) / 2
            of_unit = jacobian[normal.latent.unit_term]
            self.sensitivity.append(normal.solve(normal.pull(rows, on_sites * (of_unit == 0), jacobian - of_unit)))
        prior_root = self.problem.prior_root
        values, vectors = np.linalg.eigh(prior_root.T @ (information + information.T) / 2 @ prior_root)
        self.travelled = 0
        # A square root of their covariance. No direction is taken to be wider than its prior.
        self.root = prior_root @ vectors / np.sqrt(np.maximum(np.abs(values), 1))

    def draws(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
        """The coefficients follow each draw of the hyperparameters to first order, in their mean and their spread.

        They are in units of their predictor's `unit_term`. A probit's counts determine them in those units, whatever
        the scale of its field is.
        """
        change = self.root @ rng.standard_normal((len(self.hyper), n))
        # Counts rule out a very large scale far more firmly than the curvature at its mode shows, and one such draw can
        # outweigh all others in a mean. So above its mode, a scale is normal in its square root and not in its log.
        rises = self.is_scale[:, None] & (change > 0)
        change[rises] = 2 * np.log1p(change[rises] / 2)
        hyper = self.hyper + change.T
        scales = self._scales(self.hyper)
        growth, coefficients = np.log(self._scales(hyper) / scales).T.astype(np.float32), []
        for normal, sensitivity in zip(self.normals, self.sensitivity, strict=True):
            values, unit = normal.draws(n, rng), normal.latent.unit_term
            widening = (growth - growth[unit])[normal.term] * normal.prior[:, None].astype(np.float32)
            values += normal.solve(widening * values)
            values += normal.mean[:, None] + sensitivity @ change
            coefficients.append(values.T / np.float32(scales[unit]))
        return hyper, coefficients

    def pointwise(self, hyper: np.ndarray, coefficients: list[np.ndarray]) -> np.ndarray:
        """The log likelihood of each count in each of `draws`."""
        scales, latents = self._scales(hyper), self.problem.latents
        rows = [
            (one.x @ own.T).T * scales[:, [one.unit_term]] + one.offset
            for one, own in zip(latents, coefficients, strict=True)
        ]
        return self.likelihood.pointwise(hyper, np.hstack(rows))
