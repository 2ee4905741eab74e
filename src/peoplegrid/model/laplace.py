"""The sampler's coordinates for the hyperparameters, from the mode and curvature of Stan's own density.

They affect the sampler's speed, never its posterior.
"""

import logging
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd
from scipy.linalg import block_diag

log = logging.getLogger(__name__)

RAW = ("hyper", "strong", "weak")  # the parameters of stan/blocks/linear_parameters.stan, in its order
SEARCH: dict[str, Any] = {"algorithm": "lbfgs", "iter": 400, "history_size": 20, "tol_obj": 1e-3}
NUDGE = 1e-3
SKEW = 1.3  # a skewed posterior is wider than its peak shows, and too wide a guess costs less than too narrow a one
WIDEST = 1.5  # a flat or upturned direction is taken to be this wide, in prior sds or on the log of a scale


@dataclass(frozen=True)
class Guess:
    """What is known of Stan's vector `hyper` before sampling: first the scales, then the residual's parameters."""

    scale: np.ndarray
    scale_precision: np.ndarray  # (terms, terms), of their posterior
    residual: np.ndarray
    residual_sd: np.ndarray  # of their prior


def standardise(model: cmdstanpy.CmdStanModel, data: dict[str, Any], guess: Guess) -> dict[str, Any]:
    """`data`, with a centre and spread under which the hyperparameters are close to independent standard normals.

    The scales are held still in the search: a joint mode would trade the residual for a field that overfits.
    """

    def placed(scale_spread: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> dict[str, Any]:
        centre = np.append(guess.scale, centre)
        return data | {"n_hyper": len(centre), "hyper_centre": centre, "hyper_spread": block_diag(scale_spread, spread)}

    scale_spread, narrowing = _inverse_root(guess.scale_precision), np.sqrt(1 + len(data["count"]) / 100)
    unit, free = guess.residual_sd / narrowing, len(guess.scale) + np.arange(len(guess.residual))
    try:
        mode, curvature = _peak(model, placed(0 * scale_spread, guess.residual, np.diag(unit)), free)
    except (RuntimeError, ValueError, subprocess.CalledProcessError) as error:
        log.info("Sampling starts without a normal approximation: %s", error)
        return placed(scale_spread, guess.residual, np.diag(unit))
    spread = SKEW * guess.residual_sd[:, None] * _inverse_root(curvature * narrowing**2)
    return placed(scale_spread, guess.residual + unit * mode, spread)


def scattered(data: dict[str, Any], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A start for one chain."""
    return {f"raw_{name}": rng.standard_normal(data[f"n_{name}"]) for name in RAW}


def _peak(model: cmdstanpy.CmdStanModel, data: dict[str, Any], which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some parameters' values at the mode of all, and minus their Hessian there."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-stan-") as folder, cmdstanpy.disable_logging():
        given, asked, answer = (f"{folder}/{name}" for name in ("data.json", "points.json", "gradients.csv"))
        cmdstanpy.write_stan_json(given, data)
        found = model.optimize(
            given, jacobian=True, inits=0, seed=1, require_converged=False, output_dir=folder, **SEARCH
        )
        mode = found.optimized_params_np[[name.startswith("raw_") for name in found.column_names]]
        points = np.tile(mode, (len(which) + 1, 1))
        points[1:, which] += NUDGE * np.eye(len(which))
        cmdstanpy.write_stan_json(asked, {"params_r": points})
        # cmdstanpy's `log_prob` would load the data anew for each point.
        command = ["log_prob", f"unconstrained_params={asked}", "data", f"file={given}", "output", f"file={answer}"]
        subprocess.run([model.exe_file, *command, "sig_figs=15"], check=True, capture_output=True)
        gradients = pd.read_csv(answer, comment="#", usecols=which + 1).to_numpy()
    if not np.isfinite(gradients).all():
        raise RuntimeError("the gradient is not finite at the mode")
    return mode[which], (gradients[0] - gradients[1:]) / NUDGE


def _inverse_root(precision: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh((precision + precision.T) / 2)
    return np.asarray(vectors / np.sqrt(np.maximum(values, WIDEST**-2)) @ vectors.T)
