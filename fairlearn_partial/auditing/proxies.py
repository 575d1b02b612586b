"""What group probabilities say when no known row can check them."""

import numpy as np

from fairlearn_partial._inputs import Floats, Ints


def linear_shares(proba: Floats, weights: Floats, events: Ints) -> Floats:
    """Return the signed shares with which `GroupRates` gives the linear estimate.

    That estimate regresses the values on the probabilities, within each event. Where the
    probabilities do not vary enough to tell the groups apart, the shares are NaN.
    """
    shares = np.zeros_like(proba)
    for event in range(events.max() + 1):
        rows = events == event
        present = np.flatnonzero(weights[rows] @ proba[rows] > 0)
        block = proba[np.ix_(rows, present)]
        moments = block.T * weights[rows] @ block
        if np.linalg.matrix_rank(moments, hermitian=True) < len(present):
            shares[rows] = np.nan
        else:
            shares[np.ix_(rows, present)] = block @ np.linalg.inv(moments) * moments.sum(axis=0)
    return shares
