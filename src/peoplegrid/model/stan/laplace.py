"""The sampler's coordinates for the hyperparameters, from the mode and curvature of Stan's own density.

They affect the sampler's speed, never its posterior.
"""

import logging
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np

from peoplegrid.model.stan.gradients import gradients, stan_json

log = logging.getLogger(__name__)

RAW = ("hyper", "strong", "weak", "node")  # the programs' parameters in their order; the textbook has no nodes
SEARCH: dict[str, Any] = {"algorithm": "lbfgs", "iter": 400, "history_size": 20, "tol_obj": 1e-3}
NUDGE = 1e-3
HELD_WIDTH = 0.5  # the guess at the posterior sd of a scale that is not searched for, as a share of its prior sd
SKEW = 1.3  # a skewed posterior is wider than its peak shows, and too wide a guess costs less than too narrow a one


def standardise(
    model: cmdstanpy.CmdStanModel, data: dict[str, Any], guess: np.ndarray, prior_sd: np.ndarray
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """`data`, with a centre and spread under which the hyperparameters are close to independent standard normals; and
    the point in the sampler's coordinates around which chains should start.

    A mode over all parameters would trade the residual for fields that overfit. So the search holds the weak
    coefficients at their approximate means, which integrates them out by Laplace's method. The auxiliary fields' nodes
    have no such means. They are searched for, and their scales are held at the guess instead.
    """
    narrowing = np.sqrt(1 + len(data["count"]) / 100)  # a first guess at how much narrower the posterior is
    unit, is_held = prior_sd / narrowing, np.zeros(len(guess), bool)
    is_held[data.get("first_aux_scale", 1) - 1 :][: data.get("n_aux_terms", 0)] = True
    data = data | {"hyper_centre": guess, "hyper_spread": np.diag(unit), "weak_spread": 1}
    start = {f"raw_{name}": np.zeros(data[f"n_{name}"]) for name in RAW if f"n_{name}" in data}
    try:
        mode, curvature = _peak(model, data | {"weak_spread": 0, "hyper_spread": np.diag(unit * ~is_held)}, len(guess))
    except (RuntimeError, ValueError, FloatingPointError, subprocess.CalledProcessError) as error:
        log.info("Sampling starts without a normal approximation: %s", error)
        return data, start
    precision = (curvature + curvature.T) / 2 * narrowing**2 + np.diag(is_held / HELD_WIDTH**2)  # in units of the prior
    values, vectors = np.linalg.eigh(precision)
    root = vectors / np.sqrt(np.maximum(values, 1)) @ vectors.T  # no direction is wider than its prior
    if data.get("n_node"):
        start["raw_node"] = mode[-data["n_node"] :]
    centre = guess + unit * mode[: len(guess)]
    return data | {"hyper_centre": centre, "hyper_spread": SKEW * prior_sd[:, None] * root}, start


def scattered(start: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A start for one chain."""
    return {name: rng.normal(centre) for name, centre in start.items()}


def _peak(model: cmdstanpy.CmdStanModel, data: dict[str, Any], n: int) -> tuple[np.ndarray, np.ndarray]:
    """The mode of all parameters, and minus the Hessian of the first `n` there."""
    with tempfile.TemporaryDirectory(prefix="peoplegrid-stan-") as folder, cmdstanpy.disable_logging():
        given = Path(folder, "data.json")
        given.write_bytes(stan_json(data))
        found = model.optimize(
            str(given), jacobian=True, inits=0, seed=1, require_converged=False, output_dir=folder, **SEARCH
        )
        mode = found.optimized_params_np[[name.startswith("raw_") for name in found.column_names]]
        slopes = gradients(Path(model.exe_file), given, mode + NUDGE * np.eye(n + 1, len(mode), -1), 15)[:, :n]
    return mode, (slopes[0] - slopes[1:]) / NUDGE
