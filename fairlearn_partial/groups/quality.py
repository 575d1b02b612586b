"""Score a group model on known rows that it did not learn from."""

import numpy as np
from sklearn.metrics import roc_auc_score

from fairlearn_partial._inputs import Floats, Ints


def held_out_quality(proba: Floats, group: Ints) -> dict[str, float]:
    """Return the figures that `estimate_group_proba` documents."""
    seen, counts = np.unique(group, return_counts=True)
    shares = counts / len(group)
    return {
        "n_known": len(group),
        "log_loss": float(-np.log(proba[np.arange(len(group)), group] + 1e-15).mean()),
        "baseline_log_loss": float(-shares @ np.log(shares)),
        "accuracy": float((proba.argmax(axis=1) == group).mean()),
        "roc_auc": float(np.mean([roc_auc_score(group == k, proba[:, k]) for k in seen])),
        "calibration_error": float(np.mean([_miss(proba[:, k], group == k) for k in seen])),
    }


def _miss(proba: Floats, happened: Floats) -> float:
    """Return the mean distance from probability to frequency, in ten bins of equal width."""
    bins = np.minimum(10 * proba, 9).astype(int)
    return np.abs(np.bincount(bins, weights=proba - happened)).sum() / len(proba)
