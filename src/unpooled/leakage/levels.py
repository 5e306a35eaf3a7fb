"""The few fixed ways in which loadings are thinned and rounded for release."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unpooled.arrays import Floats, Integers, Mask

OUTLYING = 3
"""So many of a component's largest loadings do not set its scale, or one gene could round all others to zero."""
MOST_WATCHED = 4
"""As a multiple of the loadings that are kept."""


@dataclass(frozen=True)
class Thinned:
    """The part of the loadings that a level keeps, or nearly keeps: an absence tells an attacker as much."""

    features: Integers
    components: Integers
    values: Floats
    """(these features, these components)"""
    watched: Mask
    """Of the same shape: the loadings that were kept, or nearly."""

    @cached_property
    def kept(self) -> Mask:
        """(these features,): those that are released."""
        return np.count_nonzero(self.values, axis=1) > 0

    @cached_property
    def axes(self) -> Floats:
        """(kept features, any): an orthonormal basis of the release."""
        return basis(self.values[self.kept])

    @cached_property
    def unmixing(self) -> Floats:
        """What turns these features into least-squares scores."""
        return np.linalg.pinv(self.values, rtol=1e-8).T.astype(float, copy=False)

    def dense(self, shape: tuple[int, ...]) -> Floats:
        loadings = np.zeros(shape)
        loadings[np.ix_(self.features, self.components)] = self.values
        return loadings

    def among(self, features: Mask) -> "Thinned":
        """Only for the features marked, and without any row or column that is then of no use."""
        here = features[self.features]
        columns = self.values[here].any(axis=0)
        rows = here & self.watched[:, columns].any(axis=1)
        chosen = np.ix_(rows, columns)
        return Thinned(
            self.features[rows], self.components[columns], self.values[chosen], self.watched[chosen]
        )


@dataclass(frozen=True)
class Level:
    components: int
    """How many, at most."""
    loadings: int
    """How many of each component's, at most."""
    least: float
    """A loading below this share of its component's largest is not kept."""
    steps: int
    """How many sizes a loading can have. With one, only its sign is left."""

    def thin(self, loadings: Floats) -> Thinned:
        """`loadings` (features, components in order of interest) as multiples of 1 / `steps`, from -1 to 1."""
        size = np.abs(loadings[:, : self.components])
        place = np.argsort(np.argsort(-size, axis=0, kind="stable"), axis=0)
        size /= size.min(axis=0, where=(place <= OUTLYING) & (size > 0), initial=np.inf)
        kept = (place < self.loadings) & (size >= self.least)
        near = size >= size.min(axis=0, where=kept, initial=np.inf) / 2
        watched = near & (place < MOST_WATCHED * kept.sum(axis=0))
        rounded = np.clip(np.rint(size * self.steps), 1, self.steps) / self.steps
        values = np.where(kept, np.copysign(rounded, loadings[:, : self.components]), 0)
        everything = Thinned(np.arange(len(size)), np.arange(size.shape[1]), values, watched)
        return everything.among(watched.any(axis=1))

    def __str__(self) -> str:
        rounding = "signs only" if self.steps == 1 else f"rounded to steps of {1 / self.steps:g}"
        return f"up to {self.loadings:,} loadings in each of up to {self.components} components, {rounding}"


LEVELS = (
    Level(5, 10, 1 / 2, 1),
    Level(10, 30, 1 / 2, 1),
    Level(20, 300, 1 / 4, 1),
    Level(50, 300, 1 / 8, 4),
    Level(200, 1_000, 1 / 20, 10),
)
"""From the sparsest to the densest."""


@dataclass(frozen=True)
class Nearness:
    """How near released loadings are to the full ones."""

    subspace_correlation: float
    """The mean cosine of the principal angles. Each direction that the release lacks counts as 0."""
    component_cosine: float
    """The mean cosine of each released component with its own full loadings."""

    @classmethod
    def of(cls, released: Floats, full: Floats) -> "Nearness":
        angles, kept = np.linalg.svd(basis(released).T @ basis(full), compute_uv=False), released.any(axis=0)
        ours, theirs = (each[:, kept] / np.linalg.norm(each[:, kept], axis=0) for each in (released, full))
        cosines = float(angles.sum()) / full.shape[1], float((ours * theirs).sum()) / max(kept.sum(), 1)
        return cls(*(round(float(each), 3) for each in cosines))


def basis(columns: Floats) -> Floats:
    """Orthonormal columns that span `columns`, which may be dependent or zero."""
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-8 * values.max(initial=0)]
