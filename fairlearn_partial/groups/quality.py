"""Score a group model on known rows that it did not learn from."""

import numpy as np
from sklearn.metrics import log_loss, roc_auc_score

from fairlearn_partial._types import Floats, Ints, Mask


def out_of_fold_quality(proba: Floats, group: Ints) -> dict[str, float]:
    """Return the figures that `estimate_group_proba` documents."""
    seen, counts = np.unique(group, return_counts=True)
    shares = counts / len(group)
    return {
        "n_known": len(group),
        "log_loss": log_loss(group, proba, labels=np.arange(proba.shape[1])),
        "baseline_log_loss": float(-shares @ np.log(shares)),
        "accuracy": float((proba.argmax(axis=1) == group).mean()),
        "roc_auc": float(np.mean([roc_auc_score(group == k, proba[:, k]) for k in seen])),
        "calibration_error": float(np.mean([_ece(proba[:, k], group == k) for k in seen])),
    }


def calibration_bins(proba: Floats) -> Ints:
    """Return each probability's bin, of ten with equal width."""
    return np.minimum(10 * proba, 9).astype(int)


def _ece(proba: Floats, happened: Mask) -> float:
    """Return the expected calibration error. `calibration_curve` lacks the bins' sizes for it."""
    return np.abs(np.bincount(calibration_bins(proba), proba - happened)).sum() / len(proba)
