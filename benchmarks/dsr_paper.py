"""The methods of the FairDSR paper. Its own train on the unknown rows alone, as there."""

import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fairlearn import reductions
from fairlearn.adversarial import AdversarialFairnessClassifier
from protocol import OTHER_TASKS, TASKS, Split, expected_decisions, split
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

import fairlearn_partial as fp
from fairlearn_partial import baselines
from fairlearn_partial._parameters import check_choice
from fairlearn_partial.certainty.uncertainty import entropy

MOMENTS = {
    "demographic_parity": reductions.DemographicParity,
    "true_positive_rate_parity": reductions.TruePositiveRateParity,
    "equalized_odds": reductions.EqualizedOdds,
}
BASELINES = {
    "FairRF": baselines.FairRFClassifier,
    "FairDA": baselines.FairDAClassifier,
    "ARL": baselines.ARLClassifier,
    "CVaR DRO": baselines.CVaRDROClassifier,
    "KSMOTE": baselines.KSMOTEClassifier,
    "DRO": baselines.ChiSquareDROClassifier,
}
FILTERS = "certain", "certain-released", "uncertain", "uncertain-released"
OTHERS = "unconstrained", "true groups", "Proxy-KNN", "Proxy-DNN", "FairClassifier"
LEARNERS = "logistic", "forest", "trees", "network", "adversarial"
SHARE_KNOWN = 20 / (20 + 56)  # the paper knows 20% of all rows, and trains on 56%
THRESHOLDS = {"adult": 0.3, "celeba": 0.3, "compas": 0.6, "acs": 0.6, "lsac-gender": 0.66}
THRESHOLDS["celeba-smiling"] = THRESHOLDS["celeba"]
N_RELATED = 3
OTHER_TASKS["celeba-smiling"] = replace(TASKS["celeba"], target="Smiling")


@lru_cache(6)
def load(data: str, folder: Path | None, seed: int, rows: int | None) -> Split:
    """Return a split whose first training rows are known."""
    whole = split(data, folder, seed)
    X, y, groups = whole.X[:rows].copy(), whole.y[:rows], whole.groups[:rows]
    recorded = pd.Series(groups).where(np.arange(len(y)) < SHARE_KNOWN * len(y))
    return replace(whole, X=X, y=y, groups=groups, recorded=recorded)


@lru_cache(20)
def guess(source: tuple, epochs: int, model: str) -> np.ndarray:
    """Return the unknown rows' group probabilities, by Proxy-KNN, Proxy-DNN or the teacher."""
    data = load(*source)
    known = data.recorded.notna().to_numpy()
    if model == "Proxy-KNN":
        neighbours = KNeighborsClassifier(3).fit(data.X[known], data.groups[known])
        return neighbours.predict_proba(data.X[~known])
    network = fp.MeanTeacherClassifier(max_epochs=epochs, batch_size=256, random_state=source[2])
    if model == "Proxy-DNN":
        network.set_params(consistency_weight=0, teacher_decay=0)
        return network.fit(data.X[known], data.groups[known]).predict_proba(data.X[~known])
    return network.fit(data.X, data.recorded).predict_proba(data.X[~known])


def select(proba: np.ndarray, method: str, threshold: float, share: float | None) -> np.ndarray:
    """Return the rows that a variant keeps: a share of them, or those past the paper's threshold.

    The authors' released code takes the entropy of ``expit(2 * logit - 1)``.
    """
    if method.endswith("released"):
        skewed, share = expit(2 * logit(proba[:, 1]) - 1), None
        proba = np.c_[1 - skewed, skewed]
    sign = -1 if method.startswith("uncertain") else 1
    doubt = sign * entropy(proba)
    return doubt <= (sign * threshold if share is None else np.quantile(doubt, share))


def make_learner(name: str, seed: int) -> Any:
    """Return a plain learner."""
    if name == "trees":
        from lightgbm import LGBMClassifier

        return LGBMClassifier(
            n_estimators=30, num_leaves=8, learning_rate=0.2, n_jobs=1, verbose=-1
        )
    if name == "forest":
        return RandomForestClassifier(15, max_depth=5, min_samples_leaf=10, random_state=seed)
    if name == "logistic":
        return LogisticRegression(max_iter=1000)
    return MLPClassifier(32, batch_size=512, learning_rate_init=0.01, max_iter=8, random_state=seed)


def make_baseline(method: str, learner: str, data: Split, seed: int) -> Any:
    """Return a baseline with its defaults, and the learner's layers."""
    model = BASELINES[method](random_state=seed)
    if method == "KSMOTE":
        return model.set_params(estimator=make_learner(learner, seed))
    if method == "FairRF":  # in place of a user's knowledge, the columns most like the group
        known = data.recorded.notna().to_numpy()
        group, X = data.groups[known] == data.groups[0], data.X[known]
        strength = np.abs((group - group.mean()) @ X) / (X.std(axis=0) + 1e-9)
        model.set_params(related_features=np.argsort(-strength)[:N_RELATED])
    return model.set_params(
        hidden_layer_sizes=() if learner == "logistic" and method != "FairDA" else (32,)
    )


def measure(
    *, folder: Any, data: str, seed: int, rows: int | None, method: str, notion: str, **given: Any
) -> dict[str, float]:
    """Train one method, and return the accuracy and the true gaps of its test decisions."""
    check_choice(data, "data", tuple(THRESHOLDS))
    check_choice(method, "method", (*FILTERS, *OTHERS, *BASELINES))
    check_choice(notion, "notion", tuple(MOMENTS))
    check_choice(given["learner"], "learner", LEARNERS)
    source = data, folder, seed, rows
    task, model = load(*source), make_learner(given["learner"], seed)
    kept = np.flatnonzero(task.recorded.isna())
    groups, result = task.groups[kept], {}
    if method in ("Proxy-KNN", "Proxy-DNN"):
        groups = guess(source, given["epochs"], method).argmax(axis=1)
    elif method in FILTERS:
        proba = guess(source, given["epochs"], "teacher")
        stays = select(proba, method, THRESHOLDS[data], given.get("kept"))
        result = {"share kept": stays.mean(), "mean entropy": entropy(proba).mean()}
        kept, groups = kept[stays], proba.argmax(axis=1)[stays]

    X, y, params = task.X[kept], task.y[kept], {"sensitive_features": groups}
    if method.startswith(("unconstrained", "uncertain")):
        params = {}
    elif method in BASELINES:
        model, params = make_baseline(method, given["learner"], task, seed), {}
    elif method == "FairClassifier":
        model = fp.FairClassifier(model, notion, max_gap=given["bound"], random_state=seed)
    elif given["learner"] == "adversarial":
        model = AdversarialFairnessClassifier(
            backend="torch",
            predictor_model=[32, "leaky_relu"],
            adversary_model=[],
            constraints=notion,
            alpha=given["alpha"],
            learning_rate=0.01,
            epochs=given["epochs"] // 5,
            batch_size=256,
            random_state=seed,
        )
    else:
        # fairlearn bounds the distance from the overall rate, which for two groups is this much.
        bound = given["bound"] * task.recorded.value_counts(normalize=True).max()
        moment = MOMENTS[notion](difference_bound=bound)
        model = reductions.ExponentiatedGradient(model, moment, max_iter=20)
    if method in ("FairDA", "FairClassifier"):
        X, y, params = task.X, task.y, {"sensitive_features": task.recorded}

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The best model within the bounds")
        model.fit(X, y, **params)
    is_mixture = isinstance(model, reductions.ExponentiatedGradient)
    decisions = expected_decisions(model, task.X_test) if is_mixture else model.predict(task.X_test)
    gaps = {name: task.score(decisions, name)["gap"] for name in MOMENTS}
    false_positives = task.score(decisions, "false_positive_rate_parity")["gap"]
    summed = gaps["true_positive_rate_parity"] + false_positives
    return result | task.score(decisions, notion) | gaps | {"summed odds": summed}
