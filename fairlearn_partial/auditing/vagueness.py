"""Say why an interval spans nearly all that is possible."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairlearn_partial.inference.intervals import Estimate, GroupEstimates

VAGUE = "the interval says little, as "
_SHARE_OF_THE_POSSIBLE = 0.7


def explained(estimate: Estimate, parts: Sequence[GroupEstimates], possible: float) -> Estimate:
    """Give a figure of proportions a reason, if it spans most of a `possible` width.

    The reason concerns the least precise of the rates that it rests on.
    """
    are_proportions = all(part.row_variance is None for part in parts)
    is_wide = estimate.high - estimate.low > _SHARE_OF_THE_POSSIBLE * possible
    if estimate.reason or not (are_proportions and is_wide):
        return estimate
    part = min(parts, key=lambda part: part.n_effective.min())
    k = int(np.argmin(part.n_effective))
    group, n_known, worth = part.groups[k], int(part.n_known[k]), part.n_effective[k]
    if estimate.method.endswith("range"):
        cause = "the evidence on the groups allows that wide a range"
    elif worth < n_known / 2:
        cause = (
            f"the {n_known:,} known rows of {group!r} that count are worth about "
            f"{max(worth, 1):.0f}, for being unlike the unknown ones, unevenly weighted or nearly "
            "all of one label"
        )
    else:
        cause = f"it rests on {n_known} known row{'s' * (n_known != 1)} of {group!r}"
    return replace(estimate, reason=VAGUE + cause)
