"""Whether a site's expression values are on the study's scale. Nobody else can see if they are not."""

import numpy as np
import pandas as pd

from unpooled.arrays import Floats, Mask
from unpooled.errors import Refusal

LARGEST_LOG = 50.0
"""No instrument gives 2^50, and nearly every sample has counts or TPM above 50."""


class WrongScale(Refusal):
    """Values that can be read, and are not on the scale that was asked for."""


def check_scale(values: Floats, samples: pd.Index, judged: Mask, scale: str, file: str) -> list[str]:
    """Refuse values (samples, genes) that are not on `scale`; return doubts. Only `judged` genes must be logs."""
    if scale == "counts":
        return _check_counts(values, samples, file)
    return _check_logs(values if judged.all() else values[:, judged], samples, file)


def _check_logs(values: Floats, samples: pd.Index, file: str) -> list[str]:
    remedy = 'Give log2 values, such as log2(TPM + 1); or give counts, to a study with scale = "counts".'
    largest = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
    if (linear := largest > LARGEST_LOG).any():
        cause = (
            f"The study's scale is log, but values reach {np.nanmax(largest):,.6g}, as counts or TPM do, "
            f"{_which(samples, linear)}."
        )
        raise WrongScale(cause, remedy, file=file)
    whole = values.shape[1] >= 20 and not _has_fractions(values[:50]).any()
    if whole and (largest > 0).any() and not (values < 0).any():
        cause = "The study's scale is log, but the values are whole numbers, as counts are."
        raise WrongScale(cause, remedy, file=file)
    glance = values[:, :200]
    if len(values) >= 5 and (np.abs(glance.mean(axis=0)) < 0.01).mean() > 0.9:
        return [
            "Genes seem to be centred within this file, which hides how this cohort differs from the others."
        ]
    return []


def _check_counts(values: Floats, samples: pd.Index, file: str) -> list[str]:
    def refusal(evidence: str, which: Mask) -> Refusal:
        cause = f"The study's scale is counts, but {evidence}, {_which(samples, which)}."
        return WrongScale(
            cause,
            'Give raw counts (of AnnData, map their `layer`); or give log values, to a study with scale = "log".',
            file=file,
        )

    if (negative := np.fmin.reduce(values, axis=1) < 0).any():
        raise refusal("some values are negative, as logs may be", negative)
    fractional = _has_fractions(values)
    if (logged := fractional & (np.fmax.reduce(values, axis=1) < LARGEST_LOG / 2)).any():
        raise refusal("the values are small fractions, as logs are", logged)
    if not fractional.any():
        return []
    per_million = fractional & np.array([abs(np.nansum(sample) / 1e6 - 1) < 0.002 for sample in values])
    if per_million.mean() > 0.5:
        raise refusal("the values add up to a million, as TPM and CPM do", per_million)
    return ["Some counts are fractional, as RSEM's and Salmon's are. TPM or FPKM would not do."]


def _has_fractions(values: Floats) -> Mask:
    """For each sample, one at a time so that no second matrix is made."""
    return np.array([(np.abs(sample - np.rint(sample)) > 0).any() for sample in values], dtype=bool)


def _which(samples: pd.Index, which: Mask) -> str:
    return f"in {which.sum():,} of {len(samples):,} samples, first in {samples[which.argmax()]!r}"
