"""Running Stan's sampler until its draws can be trusted, and summarising them."""

import logging
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cmdstanpy
import numpy as np
import pandas as pd

from peoplegrid.config.model import Sampler
from peoplegrid.core.errors import FitError
from peoplegrid.core.files import atomic

log = logging.getLogger(__name__)

# The worst of thousands of well-mixed parameters passes an R-hat of 1.01 by chance; it stays below these limits.
MAX_RHAT = 1.05
MIN_ESS_BULK = 100
MIN_ESS_TAIL = 50
MAX_DIVERGENT = 0.005  # of the kept iterations
SUSPECTS = 60  # parameters that each screen hands to the exact diagnostics
FITS = {  # by section of the config: what is fitted, and how to make that simpler
    "model": ("the population model", "fewer covariates, settlement types or region levels, or tighter `model.priors`"),
    "program": ("`model.program`", "tighter priors, or non-centred parameters where the survey says little"),
    "age_sex": ("the age-sex model", "fewer bands or settlement types, or a larger `age_sex.level`"),
}
STATISTICS = {  # Stan's names and ArviZ's
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "treedepth__": "tree_depth",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


class _Variables(dict[str, np.ndarray]):
    def __missing__(self, name: str) -> np.ndarray:
        """Stan writes no column for a variable of size zero."""
        return np.empty((*next(iter(self.values())).shape[:2], 0))


@dataclass(frozen=True)
class Sampled:
    chains: dict[str, np.ndarray]  # (chain, iteration, ...); a variable of size zero reads as (chain, iteration, 0)
    sample_stats: dict[str, np.ndarray]  # (chain, iteration), under ArviZ's names
    diagnostics: dict[str, Any]
    draws: int

    def thinned(self, name: str) -> np.ndarray:
        """(draws, ...), spread evenly over chains and iterations, and the same iterations for every name."""
        values = self.chains[name]
        chains, iterations = values.shape[:2]
        if iterations == 1:  # a value at the mode stands for all draws
            return values[0]
        iteration, chain = np.divmod(np.arange(self.draws), chains)
        return values[chain, iteration * iterations // math.ceil(self.draws / chains)]

    def all_thinned(self) -> dict[str, np.ndarray]:
        return defaultdict(lambda: np.empty((self.draws, 0)), {name: self.thinned(name) for name in self.chains})


def sample(
    model: cmdstanpy.CmdStanModel,
    data: dict[str, Any],
    *,
    sampler: Sampler,
    warmup: int,
    samples: int,
    seed: int,
    threads: int,
    draws: int,
    inits: Any = None,
    standardised: Sequence[str] = (),
    adapt_delta: float = 0.8,
    metric: str = "diag_e",
    checked: Sequence[str] | None = None,
    section: Literal["model", "program", "age_sex"] = "model",
) -> Sampled:
    """Sample, and repeat with smaller steps or longer chains while the `checked` variables fail their checks.

    `warmup` and `samples` are per chain, and give way to those of `sampler`. Chains grow to hold `draws` in all.
    `standardised` lists all of a program's parameters, in its order, if they are already close to standard normals.
    `section` says what is fitted, for an error's remedy.
    """
    warmup = sampler.warmup or warmup
    samples = max(sampler.samples or samples, math.ceil(draws / sampler.chains))
    seconds, variance = 0.0, None
    for attempt in range(sampler.retries + 1):
        log.info("Sampling %d chains of %d + %d iterations", sampler.chains, warmup, samples)
        started = time.perf_counter()
        settings = {
            "data": data,
            "chains": sampler.chains,
            "parallel_chains": max(1, min(threads, sampler.chains)),
            "seed": seed + attempt,
            "inits": inits,
            "iter_warmup": warmup,
            "metric": metric,
            "adapt_delta": adapt_delta,
            "max_treedepth": 10 + min(attempt, 2),
        }
        if standardised:
            settings |= _warm_up_together(model, settings, standardised, variance)
        chains, stats = _run(model, iter_sampling=samples, **settings)
        variance = _variances(chains, standardised) if standardised else None
        seconds += time.perf_counter() - started
        diagnostics = diagnose({name: chains[name] for name in (chains if checked is None else checked)}) | {
            "divergences": int(stats["diverging"].sum()),
            "iterations": stats["diverging"].size,
            "mean_leapfrog_steps": float(stats["n_steps"].mean()),
            "attempts": attempt + 1,
            "seconds": seconds,
        }
        failed = "; ".join(failures(diagnostics))
        if not failed:
            return Sampled(chains, stats, diagnostics, draws)
        if attempt < sampler.retries:
            log.warning("The chains have not settled yet (%s). Sampling again, for longer.", failed)
        adapt_delta = 1 - (1 - adapt_delta) / (4 if diagnostics["divergences"] else 2)
        warmup, samples = 2 * warmup, 2 * samples
    (fitted, simpler), key = FITS[section], "age_sex" if section == "age_sex" else "model"
    raise FitError(
        f"The fit of {fitted} did not converge in {sampler.retries + 1} attempt(s), so nothing is made from it: "
        f"{failed}. Look for clusters with impossible values, or simplify the model ({simpler}). Otherwise raise "
        f"`{key}.sampler.warmup`, `{key}.sampler.samples` or `{key}.sampler.retries`."
    )


def _warm_up_together(
    model: cmdstanpy.CmdStanModel, settings: dict[str, Any], names: Sequence[str], variance: np.ndarray | None
) -> dict[str, Any]:
    """Spend most of the warm-up on a metric that all chains share, and return the settings that go on from there.

    Stan's own estimate, from one chain's short window, is noisier than the guess that it would replace.
    """
    warmup, size = settings["iter_warmup"], sum(len(settings["inits"][0][name]) for name in names)
    step_size_only: dict[str, Any] = {"adapt_init_phase": 0, "adapt_metric_window": 0}  # the window never ends
    step_size_only |= {"inv_metric": np.ones(size) if variance is None else variance}
    if warmup < 100:  # the step size needs all of it
        return step_size_only
    first = {
        "iter_warmup": warmup // 4,
        "iter_sampling": warmup - warmup // 4 - warmup // 3,
        "max_treedepth": settings["max_treedepth"] - 4,
    }
    chains, stats = _run(model, **settings | step_size_only | first)
    return step_size_only | {
        "inv_metric": _variances(chains, names),
        "inits": [{name: chains[name][chain, -1] for name in names} for chain in range(settings["chains"])],
        "step_size": float(np.median(stats["step_size"])),
        "iter_warmup": warmup // 3,
        "seed": settings["seed"] + 1000,
    }


def _variances(chains: Mapping[str, np.ndarray], names: Sequence[str]) -> np.ndarray:
    """Over all chains, with a little weight on the standard normal."""
    draws = np.concatenate([chains[name] for name in names], axis=-1)
    n = draws.shape[0] * draws.shape[1]
    return np.asarray((n * draws.var(axis=(0, 1)) + 10) / (n + 10))


def _run(model: cmdstanpy.CmdStanModel, **settings: Any) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """One run's variables and sampler statistics."""
    # cmdstanpy warns of every rejected warm-up proposal; `failures` decides what matters.
    with tempfile.TemporaryDirectory(prefix="peoplegrid-stan-") as folder, cmdstanpy.disable_logging():
        try:
            fit = model.sample(
                output_dir=folder,
                force_one_process_per_chain=True,
                show_progress=sys.stderr.isatty() and "TQDM_DISABLE" not in os.environ,
                refresh=20,
                **settings,
            )
            table = fit.draws().swapaxes(0, 1)
        except (RuntimeError, ValueError) as error:
            reason = "\n".join(list(dict.fromkeys(str(error).split("Command and output files")[0].splitlines()))[:6])
            raise FitError(
                f"Stan stopped without draws. Check the survey for extreme values, and that {Path(folder).parent} "
                f"has free space. It said: {reason}"
            ) from error
    variables = fit.metadata.stan_vars.items()
    chains = _Variables({name: variable.extract_reshape(table) for name, variable in variables})
    stats = {ours: table[:, :, fit.column_names.index(stans)].copy() for stans, ours in STATISTICS.items()}
    return chains, stats | {"diverging": stats["diverging"] > 0}


def diagnose(variables: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The worst rank-normalised R-hat and effective sample sizes. Elements that never vary are left out."""
    from arviz_stats.base import array_stats  # slow to import, and an approximate fold does not need it

    names = np.repeat(list(variables), [math.prod(values.shape[2:]) for values in variables.values()])
    columns = [values.reshape(*values.shape[:2], -1) for values in variables.values() if values.size]
    table = np.moveaxis(np.concatenate(columns, axis=2), 2, 0)  # (element, chain, iteration)
    finite = np.isfinite(table).all(axis=(1, 2))
    if not finite.all():
        raise FitError(f"Stan's draws of {names[~finite][0]} are not finite. Check the survey for extreme values.")
    varies = np.flatnonzero(np.ptp(table, axis=(1, 2)) > 0)
    if not varies.size:
        return {"max_rhat": math.inf, "min_ess_bulk": 0.0, "min_ess_tail": 0.0, "worst": str(names[0])}
    suspects = varies[_suspects(table[varies])]
    with np.errstate(divide="ignore", invalid="ignore"):  # a chain that is stuck has no variance
        rhat = np.nan_to_num(array_stats.rhat(table[suspects]), nan=np.inf, posinf=np.inf)
    bulk = array_stats.ess(table[suspects], method="bulk")
    tail = array_stats.ess(table[suspects], method="tail", prob=0.05)
    return {
        "max_rhat": float(rhat.max()),
        "min_ess_bulk": float(bulk.min()),
        "min_ess_tail": float(tail.min()),
        "worst": str(names[suspects[rhat.argmax() if rhat.max() > MAX_RHAT else bulk.argmin()]]),
    }


def _suspects(table: np.ndarray) -> np.ndarray:
    """The elements whose rank, or its distance from the middle, differs most between segments of the chains.

    That difference is what raises R-hat and lowers ESS, and it costs a twentieth as much to compute.
    """
    elements, chains, iterations = table.shape
    if elements <= 4 * SUSPECTS:
        return np.arange(elements)
    ranks = np.empty((elements, chains * iterations), np.float32)
    centred = np.linspace(-1, 1, chains * iterations, dtype=np.float32)
    np.put_along_axis(ranks, table.reshape(elements, -1).argsort(axis=1), centred, axis=1)
    worst = []
    for values in (ranks, ranks**4):
        for segments in (2, 10):
            whole = values.reshape(table.shape)[:, :, : iterations - iterations % segments]
            means = whole.reshape(elements, chains * segments, -1).mean(axis=2)
            worst.append(means.var(axis=1).argsort()[-SUSPECTS:])
    return np.unique(worst)


def failures(diagnostics: Mapping[str, Any]) -> list[str]:
    """The checks that a fit fails, in words."""
    rhat, bulk, tail = (diagnostics[key] for key in ("max_rhat", "min_ess_bulk", "min_ess_tail"))
    divergences, iterations, worst = (diagnostics[key] for key in ("divergences", "iterations", "worst"))
    checks = {
        f"R-hat of {worst} is {rhat:.3f}, above {MAX_RHAT}": rhat <= MAX_RHAT,
        f"the lowest bulk ESS is {bulk:.0f}, below {MIN_ESS_BULK}": bulk >= MIN_ESS_BULK,
        f"the lowest tail ESS is {tail:.0f}, below {MIN_ESS_TAIL}": tail >= MIN_ESS_TAIL,
        f"{divergences} of {iterations} iterations diverged": divergences <= MAX_DIVERGENT * iterations,
    }
    return [message for message, passed in checks.items() if not passed]


def summary_table(named: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """One row for each (chain, iteration) array. One chain holds independent draws, which have no R-hat."""
    from arviz_stats.base import array_stats

    table = np.stack(list(named.values()))
    is_markov = table.shape[1] > 1
    lower, upper = np.quantile(table, [0.025, 0.975], axis=(1, 2))
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant has no R-hat
        return pd.DataFrame(
            {
                "parameter": list(named),
                "mean": table.mean(axis=(1, 2)),
                "sd": table.std(axis=(1, 2), ddof=1),
                "q025": lower,
                "q975": upper,
                "ess_bulk": array_stats.ess(table, method="bulk") if is_markov else table.shape[2],
                "rhat": array_stats.rhat(table) if is_markov else np.nan,
            }
        )


def write_draws(
    path: Path,
    groups: Mapping[str, Mapping[str, np.ndarray]],
    coords: Mapping[str, Sequence[Any]],
    dims: Mapping[str, Sequence[str]],
    observed: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Write groups of (chain, iteration, ...) arrays as netCDF in ArviZ's layout. `dims` names their further axes."""
    import xarray as xr  # folds sample without writing draws

    def group(arrays: Mapping[str, np.ndarray], leading: tuple[str, ...] = ("chain", "draw")) -> xr.Dataset:
        dataset = xr.Dataset()
        for name, values in arrays.items():
            if values.size:
                axes = dims.get(name) or [f"{name}_dim_{axis}" for axis in range(values.ndim - len(leading))]
                dataset[name] = ((*leading, *axes), values)
        return dataset.assign_coords({axis: list(coords.get(str(axis), range(n))) for axis, n in dataset.sizes.items()})

    datasets = {name: group(arrays) for name, arrays in groups.items()}
    tree = xr.DataTree.from_dict(datasets | ({"observed_data": group(observed, ())} if observed else {}))
    with atomic(path) as scratch:
        # In memory first: HDF5 does not report a full disk by its error number.
        scratch.write_bytes(tree.to_netcdf(engine="h5netcdf"))
