"""The default model's auxiliary linear predictors, stacked into one sparse matrix for Stan.

They are those of vacancy and of people off the map. Their coefficients have fixed priors, apart from lattice nodes.
"""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from peoplegrid.model.approximate.latent import Latent
from peoplegrid.model.linear import LinearModel
from peoplegrid.model.terms import Term


class Auxiliary:
    """For the `probits`, Stan's `aux` holds the coefficients on the marginal scale."""

    def __init__(self, probits: list[LinearModel], others: list[LinearModel]) -> None:
        self.models = models = probits + others
        self.terms: list[Term] = [term for model in models for term in model.varying_terms]
        self.mean = np.concatenate([[], *(model.fixed_mean for model in models)])
        self.sd = np.concatenate([[], *(model.fixed_sd for model in models)])
        self.first_term = np.cumsum([0, *(len(model.varying) for model in models)])
        node_terms = (first + model.term_of for first, model in zip(self.first_term, models, strict=False))
        self.node_term = np.concatenate([[], *node_terms]).astype(int)
        self.field_loading = np.zeros((len(models), len(self.terms)))
        for number, probit in enumerate(probits):
            squares = [part.mean_loading for part in probit.varying]
            self.field_loading[number, slice(*self.first_term[number : number + 2])] = squares

    def stan_data(self) -> dict[str, Any]:
        """What the likelihood needs."""
        integrated = [model.integrated_loading() for model in self.models]
        return {
            "n_aux_predictors": len(self.models),
            "n_aux_terms": len(self.terms),
            "field_loading": self.field_loading,
            "aux_integrated_loading": linalg.block_diag(np.empty((0, 0)), *integrated),
        }

    def sampler_data(self) -> dict[str, Any]:
        nothing = sparse.csr_array((0, 0))
        x_fixed = sparse.block_diag([nothing, *(model.x_fixed for model in self.models)], "csr")
        x_node = sparse.block_diag([nothing, *(model.x_varying for model in self.models)], "csr")
        x = sparse.hstack([x_fixed, x_node], "csr")
        # A coarse node is almost collinear with the intercept and the regions. The sampler sees what is left of each
        # node's column after a ridge regression on the fixed ones.
        precision = np.concatenate([[], *(model.precision for model in self.models)])
        weighted = x_fixed.T @ sparse.diags_array(precision)
        cross = (weighted @ x_node).toarray()
        regression = np.linalg.solve((weighted @ x_fixed).toarray() + np.diag(self.sd**-2.0), cross)
        numbers = np.arange(len(self.models)) + 1
        return {
            "n_aux": len(self.mean),
            "aux_predictor": np.repeat(numbers, np.array([len(model.fixed_sd) for model in self.models], int)),
            "node_predictor": np.repeat(numbers, np.array([len(model.term_of) for model in self.models], int)),
            "n_node": len(self.node_term),
            "n_aux_entries": x.nnz,
            "aux_entry": x.data,
            "aux_entry_column": x.indices + 1,
            "aux_row_start": x.indptr + 1,
            "aux_mean": self.mean,
            "aux_sd": self.sd,
            "node_term": self.node_term + 1,
            "node_information": np.maximum(precision @ x_node**2 - (cross * regression).sum(axis=0), 0),
            "node_regression": regression,
        }

    def latents(self, first_term: int, rows: list[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> list[Latent]:
        """For the approximate fit. `rows` has each model's offsets, weights and places; `scales` are its terms."""
        return [
            Latent(
                x=sparse.hstack([model.x_fixed, model.x_varying], "csc").tocsr(),
                offset=offset,
                fixed_sd=model.fixed_sd,
                term_of=first_term + self.first_term[number] + model.term_of,
                weight=weight,
                places=places,
                response=model.x_fixed @ model.fixed_mean,
                precision=model.precision,
                fixed_mean=model.fixed_mean,
                unit_term=first_term + len(self.terms) + number,
            )
            for number, (model, (offset, weight, places)) in enumerate(zip(self.models, rows, strict=True))
        ]

    def scales(self, scale: np.ndarray) -> np.ndarray:
        """The (..., terms) scales of the fields, and then each model's latent sd."""
        return np.concatenate([scale, self._latent_sds(scale)], axis=-1)

    def variables(self, scale: np.ndarray, coefficients: list[np.ndarray]) -> dict[str, np.ndarray]:
        """Stan's variables, from (draws, terms) scales and each model's coefficients on the marginal scale."""
        fixed, nodes = [scale[:, :0]], [scale[:, :0]]
        for model, values, latent_sd in zip(self.models, coefficients, self._latent_sds(scale).T, strict=True):
            fixed.append(values[:, : len(model.fixed_sd)])
            nodes.append(values[:, len(model.fixed_sd) :] * latent_sd[:, None])
        return {"aux_scale": scale, "aux": np.hstack(fixed), "node": np.hstack(nodes)}

    def _latent_sds(self, scale: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(1 + scale**2 @ self.field_loading.T))

    def prior(self, scale: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Draws of Stan's variables from the prior, given (..., terms) draws of the scales."""
        fixed = rng.normal(self.mean, self.sd, (*scale.shape[:-1], len(self.mean)))
        return {"aux_scale": scale, "aux": fixed, "node": rng.normal(0, scale[..., self.node_term])}

    def latent_sd(self, model: LinearModel, stan: dict[str, np.ndarray]) -> np.ndarray:
        """What turns a coefficient on the marginal scale into one that is conditional on the field."""
        return self._latent_sds(stan["aux_scale"])[..., self.models.index(model)]

    def draws_of(self, model: LinearModel, stan: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One model's part of Stan's draws, under the names that `LinearModel` reads."""
        number = self.models.index(model)
        first = sum(len(other.fixed_sd) for other in self.models[:number])
        fixed = stan["aux"][..., first : first + len(model.fixed_sd)]
        fixed = fixed * self.latent_sd(model, stan)[..., None] - model.fixed_mean
        first_term, next_term = self.first_term[number : number + 2]
        nodes = stan["node"][..., (first_term <= self.node_term) & (self.node_term < next_term)]
        scale = stan["aux_scale"][..., first_term:next_term]
        return {"coefficient": np.concatenate([fixed, nodes], axis=-1), "scale": scale}
