"""Who a site's samples come from. Minimums and tests count people, however many samples each gave."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from unpooled.arrays import Floats, Integers, Mask

MOST_SAMPLES = 10**7
"""The public bound on any count at one site."""


@dataclass(frozen=True)
class People:
    codes: Integers
    """(samples,): the same number for the samples of one person."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From a reader's table."""
        return cls(pd.factorize(table["person"])[0].astype(np.int64))

    def __len__(self) -> int:
        return len(np.unique(self.codes))

    @property
    def repeated(self) -> Mask:
        """(samples,): those whose person gave another too."""
        return np.bincount(self.codes)[self.codes] > 1

    def take(self, rows: Mask | slice) -> Self:
        return type(self)(self.codes[rows])

    def count(self, holds: Mask) -> Integers:
        """For `holds` (samples, ...), how many people have a sample for which it holds: (...)."""
        if self.repeated.any():
            by_person = np.zeros((self.codes.max() + 1, *holds.shape[1:]), bool)
            # A loop, because `reduceat` is far slower on wide rows.
            for person, sample in zip(self.codes, holds, strict=True):
                by_person[person] |= sample
            holds = by_person
        return holds.sum(axis=0, dtype=np.min_scalar_type(len(holds))).astype(np.int64)

    def total(self, values: Floats) -> Floats:
        """(samples, columns) to (people, columns), in the order of `codes`' values."""
        order, starts, _ = self._runs()
        return np.add.reduceat(values[order], starts, axis=0)

    def mean(self, values: Floats) -> Floats:
        return self.total(values) / self.samples_each()[:, None]

    def samples_each(self) -> Integers:
        return self._runs()[2]

    def _runs(self) -> tuple[Integers, Integers, Integers]:
        order = np.argsort(self.codes, kind="stable")
        _, starts, lengths = np.unique(self.codes[order], return_index=True, return_counts=True)
        return order, starts, lengths
