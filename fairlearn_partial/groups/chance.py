"""Estimate each row's chance of having its group on record."""

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from fairlearn_partial._inputs import Floats, Mask
from fairlearn_partial.groups.copies import count_repeats
from fairlearn_partial.groups.matrices import batches
from fairlearn_partial.groups.model import N_FOLDS, GroupModel

_FALSE_ALARMS = 0.02
_MAX_ROWS_PER_SIDE = 4000


def estimate_chance(model: GroupModel, known: Mask, promised: Floats | None) -> Floats:
    """Return the promised chances, or equal ones, unless the data speak against them.

    Chances that are learnt needlessly only add noise. Where they are needed, the group model learns
    them, with known and unknown as its two groups.
    """
    n_rows, n_rarer = len(known), min(known.sum(), (~known).sum())
    expected = np.full(n_rows, known.mean()) if promised is None else promised
    if n_rarer < N_FOLDS or _fits(model, known, expected):
        return expected

    sides = [np.flatnonzero(side) for side in (~known, known)]
    limit = min(2 * n_rarer, _MAX_ROWS_PER_SIDE)
    drawn = [model.rng.permutation(side)[:limit] for side in sides]
    shift = np.log(len(drawn[1]) / len(sides[1]) * len(sides[0]) / len(drawn[0]))
    hints = []
    if promised is not None:
        log_odds = logit(np.minimum(promised * known.sum() / promised.sum(), 0.99)) + shift
        hints.append(np.column_stack([-log_odds, log_odds]) / 2)
    rows = np.concatenate(drawn)
    proba = model.predict(rows, np.eye(2)[known[rows].astype(int)], hints)[:, 1]
    return np.maximum(expit(logit(proba) - shift), 1 / n_rows)


def _fits(model: GroupModel, known: Mask, chance: Floats) -> bool:
    """Return whether each column, and its square, is as large among known rows as expected."""
    if (chance[~known] == 1).any():
        return False
    clues, surprise = model.clues, known - chance
    noise = chance * (1 - chance) * count_repeats(model.people)
    total, scores = max(noise.sum(), 1e-9), [np.array([surprise.sum()]) / np.sqrt(noise.sum() + 1)]
    # The sums of each column's 1st, 2nd, 4th and 8th power, weighted by noise and by surprise.
    sums = np.zeros((4, 2, clues.features.shape[1] + clues.context.shape[1]))
    for batch in batches(len(known)):
        power = clues.take(batch).columns
        factors = np.array([noise[batch], surprise[batch]], dtype=power.dtype)
        for sum_ in sums:
            sum_ += factors @ power
            power = power**2
    for (first, seen), (second, _), (fourth, _) in (sums[:3], sums[1:]):
        mean = first / total
        variance = np.maximum(second - total * mean**2, 0)
        # The added term keeps a rare column, whose count is far from normal, from ringing alone.
        reach = fourth / np.maximum(second, 1e-9)
        scores.append((seen - surprise.sum() * mean) / np.sqrt(variance + 2 * reach + 1e-9))
    z = np.abs(np.concatenate(scores))
    return bool(z.max() < stats.norm.isf(_FALSE_ALARMS / 2 / len(z)))
