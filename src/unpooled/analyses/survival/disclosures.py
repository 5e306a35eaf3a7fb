"""All that a survival study may open."""

from unpooled.analyses.survival.newton import MOST_TRIALS
from unpooled.secure.disclosure import Disclosure, Readers

COUNTS = Disclosure(
    "pooled-counts",
    "The numbers of events, censorings and entries in each group at each point of the time grid, and the number "
    "of sites at which the grid moved a time, summed over the sites.",
    "count",
    Readers.COMBINER,
)
CURVES = Disclosure(
    "curves",
    "Each large enough group's curves at up to 60 round times, with rounded numbers at risk, medians, "
    "restricted means and tests; which sites contributed; and whether the grid moved any time.",
    "decide",
    Readers.EVERYONE,
)
EXACT_CURVES = Disclosure(
    "exact-curves",
    "Each group's whole curves, with the pooled numbers of events, censorings and patients at risk at "
    "every time; unrounded medians, restricted means and tests; which sites contributed; and whether the "
    "grid moved any time.",
    "decide",
    Readers.EVERYONE,
)
COX_SUPPORT = Disclosure(
    "cox-support",
    "The pooled numbers of patients and of events behind the Cox model, and behind each covariate and level.",
    "sum",
    Readers.COMBINER,
)
COX_GO_ON = Disclosure(
    "cox-go-on",
    "Whether the Cox model needs another trial or, if it cannot be fitted, why not.",
    "decide",
    Readers.EVERYONE,
    times=MOST_TRIALS + 1,
)
COX_TRIAL = Disclosure(
    "cox-trial",
    "Trial values of the Cox coefficients; unless the study is exact, rounded about as the result is.",
    "decide",
    Readers.SITES,
    times=MOST_TRIALS,
)
COX_LIKELIHOOD = Disclosure(
    "cox-likelihood",
    "The Cox log likelihood with its gradient and Hessian at the trial values, and whether those values are "
    "too extreme to compute with, summed over the sites.",
    "sum",
    Readers.COMBINER,
    times=MOST_TRIALS,
)
HAZARD_RATIOS = Disclosure(
    "hazard-ratios",
    "The hazard ratios with intervals and tests, and the model's numbers of patients and events; rounded "
    "unless the study is exact.",
    "decide",
    Readers.EVERYONE,
)
COX = COX_SUPPORT, COX_GO_ON, COX_TRIAL, COX_LIKELIHOOD, HAZARD_RATIOS
