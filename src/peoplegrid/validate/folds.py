"""Folds of the survey, and the prediction of each from the others. The model sees no held-out cluster.

The power for cells that outlines cut, and the variance of displaced points, were estimated from all clusters.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from peoplegrid.config import Config
from peoplegrid.core.errors import ConfigError, FitError
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import MAIN, Layout
from peoplegrid.core.threads import in_threads
from peoplegrid.model.fit import fit_model, specify
from peoplegrid.model.weights import at_most, cluster_codes
from peoplegrid.predict.predictor import Predictor
from peoplegrid.prepare.prepared import Prepared

MOST_FOLDS = 1000
# These bound the time and memory of validating a very large survey. A fold is predicted from a random sample of at most
# so many other clusters. Draws are reduced to keep clusters × draws below the second, but not below the third, whose
# order statistics give the 50, 80 and 95% intervals exactly.
MOST_TRAINING, MOST_VALUES, FEWEST_DRAWS = 20_000, 20_000_000, 199


def held_out(config: Config, prepared: Prepared) -> dict[str, np.ndarray]:
    """A mask of clusters for each fold, named `fold-1`, ... and, for regions that are left out, `region-1`, ..."""
    clusters, validation = prepared.survey.clusters, config.validation
    schemes = {}
    if validation.folds and "fold" in clusters:
        schemes["fold"] = (clusters.fold.to_numpy(str), "survey.fold")
    elif validation.folds:
        cluster = cluster_codes(clusters)  # the visits to a cluster stay together
        shuffled = np.random.default_rng([config.seed, 5]).permutation(cluster.max() + 1)[cluster]
        schemes["fold"] = (shuffled % validation.folds, "validation.folds")
    if validation.folds and validation.leave_out:
        depth = prepared.labels.levels.index(validation.leave_out) + 1
        paths = np.array([repr(path[:depth]) for path in prepared.labels.regions])
        schemes["region"] = (paths[clusters.region], "validation.leave_out")
    masks: dict[str, np.ndarray] = {}
    for scheme, (values, key) in schemes.items():
        distinct = np.unique(values)
        if not 2 <= len(distinct) <= MOST_FOLDS:
            raise ConfigError(f"`{key}` makes {len(distinct)} fold(s) of the survey; use from 2 to {MOST_FOLDS}.")
        masks |= {f"{scheme}-{number}": values == value for number, value in enumerate(distinct, 1)}
    return masks


def fold_names(config: Config, layout: Layout) -> list[str]:
    return list(held_out(config, Prepared.load(layout.prepared)))


def fold_draws(config: Config, n_clusters: int) -> int:
    return min(config.predict.draws, max(MOST_VALUES // n_clusters, FEWEST_DRAWS))


@contextmanager
def naming_the_fit(variant: str, fitted_to: str) -> Iterator[None]:
    """A fit's errors speak of `model`, so they must say when it is not the fit that `model` maps."""
    try:
        yield
    except FitError as error:
        keys = "" if variant == MAIN else f" Set its own keys under `validation.variants.{variant}`."
        raise FitError(f"{error} This was the fit of the variant `{variant}` to {fitted_to}.{keys}") from error


def run_batch(config: Config, layout: Layout, variant: str, batch: int, n_batches: int, threads: int) -> None:
    """Predict the folds of one batch, numbered from 0, side by side."""
    folds = fold_names(config, layout)[batch::n_batches]
    list(in_threads(lambda fold: run_fold(config, layout, variant, fold, 1), folds, threads, ahead=len(folds)))


def run_fold(config: Config, layout: Layout, variant: str, fold: str, threads: int) -> None:
    """Write the expected counts of the fold's clusters, (clusters, draws)."""
    prepared, model = Prepared.load(layout.prepared), config.variants[variant]
    mask = held_out(config, prepared)[fold]
    training, test = prepared.survey.subset(~mask), prepared.survey.subset(mask)
    training = training.subset(at_most(training.clusters, MOST_TRAINING, config.seed))
    spec = specify(config, model, prepared, training)
    with naming_the_fit(variant, f"the survey without {fold}, for validation"):
        posterior = fit_model(spec, config.seed, fold_draws(config, len(mask)), threads, is_fold=True).posterior
    predictor = Predictor.of_survey(posterior, spec.training.adjust, prepared.survey, config.seed)
    predictor = predictor.calibrated(training, model)
    with atomic(layout.folds / variant / f"{fold}.npz") as scratch, scratch.open("wb") as file:
        np.savez(file, expected=predictor.clusters(test).astype(np.float32))
