"""The vector `hyper` of the presets' programs. Its layout is decided here alone, and Stan is told where parts start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

Part = tuple[np.ndarray, np.ndarray]  # the mean of a normal distribution, and a square root of its covariance


def independent(mean: ArrayLike, sd: ArrayLike) -> Part:
    return np.atleast_1d(np.asarray(mean, float)), np.diag(np.broadcast_to(sd, np.size(mean)).astype(float))


@dataclass(frozen=True)
class Hyperparameters:
    """A normal distribution of independent, named parts."""

    parts: dict[str, Part]

    @property
    def mean(self) -> np.ndarray:
        return np.concatenate([mean for mean, _ in self.parts.values()])

    @property
    def root(self) -> np.ndarray:
        return np.asarray(linalg.block_diag(*(root for _, root in self.parts.values())))

    def with_parts(self, **parts: Part) -> Self:
        return type(self)(self.parts | parts)

    def split(self, hyper: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of (..., hyperparameters)."""
        ends = np.cumsum([len(mean) for mean, _ in self.parts.values()])
        return dict(zip(self.parts, np.split(hyper, ends[:-1], axis=-1), strict=True))

    def layout(self) -> dict[str, int]:
        """Stan's data. It checks the start of an empty part too, which is therefore put first."""
        positions = self.split(np.arange(len(self.mean)) + 1)
        return {"n_hyper": len(self.mean)} | {
            f"first_{name}": int(next(iter(own), 1)) for name, own in positions.items()
        }
