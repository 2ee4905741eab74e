"""Folds of the survey, and the prediction of each from the others. Nothing is learned from the held-out clusters."""

import numpy as np

from peoplegrid.config import Config
from peoplegrid.core.errors import ConfigError
from peoplegrid.core.files import atomic
from peoplegrid.core.layout import Layout
from peoplegrid.model.weights import cluster_codes
from peoplegrid.prepare.prepared import Prepared

MOST_FOLDS = 1000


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


def run_fold(config: Config, layout: Layout, variant: str, fold: str, threads: int) -> None:
    """Write the expected counts of the fold's clusters, (clusters, draws)."""
    # The workflow lists folds without needing Stan or the compiled kernel.
    from peoplegrid.model.fit import fit_design, make_design
    from peoplegrid.predict.predictor import Predictor

    prepared, model = Prepared.load(layout.prepared), config.variants[variant]
    mask = held_out(config, prepared)[fold]
    training, test = prepared.survey.subset(~mask), prepared.survey.subset(mask)
    design = make_design(config, model, prepared, training)
    posterior = fit_design(design, config.seed, config.predict.draws, threads, is_fold=True).posterior
    predictor = Predictor(posterior, design.adjust, [prepared.survey.pieces], config.seed, prepared.survey.unsettled)
    predictor.calibrate(training, model)
    with atomic(layout.folds / variant / f"{fold}.npz") as scratch, scratch.open("wb") as file:
        np.savez(file, expected=predictor.clusters(test).astype(np.float32))
