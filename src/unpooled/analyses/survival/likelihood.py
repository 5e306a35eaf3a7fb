"""One site's term in the stratified Cox likelihood, with Efron's handling of ties."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from unpooled.arrays import Floats, Integers, Mask

_TIE = float(np.sqrt(np.finfo(float).eps))
_WIDEST_LOG_HAZARDS = 600  # Beyond this, one patient's weight is lost beside another's in a float64.
_WORST_CANCELLATION = 1e-10


def _ranks(times: Floats) -> Integers:
    """Ranks in which times that differ by rounding alone are tied, as R's `aeqSurv` has it."""
    distinct, places = np.unique(times, return_inverse=True)
    apart = np.diff(distinct) > _TIE * max(1, np.abs(distinct[np.isfinite(distinct)]).mean())
    return np.append(0, np.cumsum(apart))[places]


@dataclass(frozen=True)
class Strata:
    """Sets of patients, each with its own baseline hazard.

    Their event times fill the slots of a table (strata, width), a stratum to a row and with a slot to spare.
    Patient `i` is at risk in the slots `first[i]:stop[i]` of the flattened table.
    """

    design: Floats
    """(terms, patients), centred in each stratum, which the likelihood does not notice."""
    sizes: Integers
    """The patients in each stratum, who are consecutive."""
    width: int
    first: Integers
    stop: Integers
    delayed: bool
    """Whether anyone enters after their stratum's first event."""
    failed: Integers
    """The patients with an event, in the order of their slots."""

    @classmethod
    def of(cls, design: Floats, entry: Floats, time: Floats, event: Mask, sizes: Integers) -> Self:
        late, stratum = np.isfinite(entry), np.repeat(np.arange(len(sizes)), sizes)
        exits, late_entries = np.split(_ranks(np.append(time, entry[late])), [len(time)])
        entries = np.full(len(time), -1)
        entries[late] = np.minimum(late_entries, exits[late] - 1)

        origins = stratum * (exits.max() + 2)  # lays the strata's times end to end
        event_times = np.unique((origins + exits)[event])
        earlier, *bounds = np.searchsorted(
            event_times, [origins - 1, origins + entries, origins + exits], "right"
        )
        first, stop = np.array(bounds) - earlier
        width, delayed = int(stop.max()) + 1, bool(first.any())
        first, stop = first + stratum * width, stop + stratum * width

        means = np.add.reduceat(design, np.cumsum(sizes) - sizes, axis=1) / sizes
        centred = np.subtract(design, np.repeat(means, sizes, axis=1), order="C")
        failed = np.flatnonzero(event)
        return cls(centred, sizes, width, first, stop, delayed, failed[np.argsort(stop[failed])])

    def derivatives(self, coefficients: Floats) -> tuple[float, Floats, Floats]:
        """The log likelihood, its gradient and the information. Raises `OverflowError` if out of range."""
        log_hazard = coefficients @ self.design
        highest = np.maximum.reduceat(log_hazard, np.cumsum(self.sizes) - self.sizes)
        log_hazard -= np.repeat(highest, self.sizes)
        if log_hazard.min() < -_WIDEST_LOG_HAZARDS:
            raise OverflowError
        weight = np.exp(log_hazard)

        # The k-th of d tied events sees the risk set with k / d of the tied patients' weight gone.
        when = self.stop[self.failed] - 1
        ties = np.bincount(when)
        gone = (np.arange(len(when)) - (np.cumsum(ties) - ties)[when]) / ties[when]

        def over_risk_sets(values: Floats) -> Floats:
            sums = self._beyond(self.stop, values)[when] - gone * np.bincount(when, values[self.failed])[when]
            return sums - self._beyond(self.first, values)[when] if self.delayed else sums

        total = over_risk_sets(weight)
        if (total < _WORST_CANCELLATION * self._beyond(self.stop, weight)[when]).any():
            raise OverflowError
        means = np.empty((len(self.design), len(when)))
        for mean, term in zip(means, self.design, strict=True):
            mean[:] = over_risk_sets(weight * term) / total

        # Each patient's expected number of events turns the sum over risk sets into one matrix product.
        baseline = self._by_slot(when + 1, 1 / total).cumsum(axis=1).ravel()
        exposure = baseline[self.stop] - baseline[self.first]
        exposure[self.failed] -= np.bincount(when, gone / total)[when]
        expected, observed = weight * exposure, np.bincount(self.failed, minlength=len(weight))
        gradient = self.design @ (observed - expected)
        information = (self.design * expected) @ self.design.T - means @ means.T
        return float(log_hazard[self.failed].sum() - np.log(total).sum()), gradient, information

    def _by_slot(self, slots: Integers, values: Floats) -> Floats:
        """(strata, width): the sum of the values in each slot."""
        sums = np.bincount(slots, values, len(self.sizes) * self.width)
        return sums.astype(float, copy=False).reshape(-1, self.width)

    def _beyond(self, slots: Integers, values: Floats) -> Floats:
        """For each slot, the sum of the values in its stratum's later slots."""
        sums = np.zeros((len(self.sizes), self.width))
        np.cumsum(self._by_slot(slots, values)[:, :0:-1], axis=1, out=sums[:, -2::-1])
        return sums.ravel()
