"""The gap to expect of a rule that was steered to have none.

Such a rule's true rates are close together, while AIPW's scatter as far as the known rows are few.
The largest minus the smallest of AIPW's rates is then mostly noise, and too large. That of the
group model's rates is what the rule was steered by, and too small. The posterior mean lies between.
"""

from collections.abc import Sequence

import numpy as np

from fairlearn_partial._statistics import compared_pairs
from fairlearn_partial._types import Floats
from fairlearn_partial.inference.intervals import GroupEstimates

_PRIOR_SD = 0.1  # of the group model's error in a rate, in standard deviations of one decision
_N_DRAWS = 200  # each is also taken in reverse


def expected_disparity(
    parts: Sequence[GroupEstimates],
    modelled: Sequence[Floats],
    reference: int | None,
    variance: float | None = None,
) -> tuple[float, float]:
    """Return the posterior means of the gap and the smallest ratio, over some sets of rates.

    A priori, each true rate is normal around the `modelled` one. AIPW's estimate adds normal noise
    with the share of its variance that the unknown rows cause. Rates that are no proportions need
    the `variance` of one row's value.
    """
    rng, gaps, ratios = np.random.default_rng(0), [], []
    for part, prior in zip(parts, modelled, strict=True):
        n_groups, unknown = len(prior), part.n_unknown / (part.n_unknown + part.n_known.sum())
        errors = np.sqrt(unknown / part.n_effective)
        if variance and part.row_variance is not None:
            errors *= np.sqrt(part.row_variance / variance)
        noise, axes = np.linalg.eigh(part.correlation * np.outer(errors, errors))
        gains = _PRIOR_SD**2 / (_PRIOR_SD**2 + noise.clip(0))
        mean = prior + axes @ (gains * (axes.T @ (part.value - prior)))
        left = gains * noise.clip(0)
        if variance is None:
            spread, ends = np.sqrt(left * prior.mean() * (1 - prior.mean())), (1e-12, 1.0)
        else:
            spread, ends = np.sqrt(left * variance), (-np.inf, np.inf)
        deviations = rng.normal(size=(_N_DRAWS, n_groups)) * spread @ axes.T
        rates = (mean + np.r_[deviations, -deviations]).clip(*ends)
        first, second = (rates[:, k] for k in np.nonzero(compared_pairs(n_groups, reference)))
        gaps.append((first - second).max(axis=1))
        ratios.append((first.clip(0) / second.clip(1e-100)).min(axis=1))
    return float(np.max(gaps, axis=0).mean()), float(np.min(ratios, axis=0).mean())
