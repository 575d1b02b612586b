"""Save one of everything with the installed release: `python tests/saved/make.py FOLDER`.

Each file holds an object, the rows to ask it about, and what it answered then. Make a folder for
each format, with the last commit that writes it, and never make it again.
"""

import copy
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io
import torch
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairlearn_partial as fp

N_ASKED = 40


def answers(saved, X):
    """Return everything that an object says, by the name of what was asked."""
    if isinstance(saved, fp.AuditReport):
        return {
            "by_group": saved.by_group.filter(regex="(?<!_low)(?<!_high)$"),
            "bounds": saved.using("bounds").gaps[["low", "high"]],
            "calibration": saved.calibration.drop(columns="group"),
            "shown": saved.gaps[["value", "low", "high"]],
        }
    if isinstance(saved, fp.AnnotationPlan):
        return {"rows": saved.rows, "known_proba": saved.known_proba, "width": saved.width}
    if isinstance(saved, fp.Sensitivity):
        return {"curve": saved.curve}
    if isinstance(saved, fp.Frontier):
        return {"table": saved.table, "best": saved.best(1).predict(X)}
    if isinstance(saved, fp.SoftFairLoss):
        scores = torch.tensor(X[:, :2]).softmax(dim=1)
        return {"loss": saved.eval()(torch.tensor(X[:, 2:4]), torch.tensor(X[:, 4] > 0), scores)}
    if isinstance(saved, reductions.ExponentiatedGradient):
        return {"predict": saved.predict(X, random_state=0)}
    if isinstance(saved, reductions.GridSearch):
        return {"predict": saved.predict(X)}
    if not hasattr(saved, "fit"):  # a scorer
        model = LogisticRegression().fit(X, y := X["b"] > 0)
        return {"score": saved(model, X, y)}
    names = "predict", "predict_proba", "decision_function", "predict_member_proba", "entropy"
    return {name: getattr(saved, name)(X) for name in names if hasattr(saved, name)}


def everything():
    """Yield each object's name, the object, and the rows that it was made from."""
    data, learner = fp.datasets.make_grouped(400, random_state=0), LogisticRegression()
    X, y, words = data.X, data.y, np.array(["no", "yes"])[data.y]
    known = {
        "sensitive_features": fp.datasets.hide_groups(data.sensitive_features, 0.4, random_state=0)
    }
    frame = pd.DataFrame(X[:, 1:3], columns=["a", "b"]).assign(
        zip=[f"0213{code}" for code in np.digitize(X[:, 0], [-1, 0, 1])],
        kind=np.where(X[:, 3] > 0, "high", "low"),
    )
    encode = make_column_transformer((OneHotEncoder(), ["zip", "kind"]), remainder="passthrough")

    yield "classifier", fp.FairClassifier(learner).fit(X, words, **known), X
    fair = fp.FairClassifier(make_pipeline(encode, learner), fp.SoftEqualizedOdds(), max_gap=0.1)
    yield "classifier-pipeline", fair.fit(frame, y, **known), frame
    numbers = frame[["a", "b", "zip"]]
    yield "classifier-digits", fp.FairClassifier(learner).fit(numbers, y, **known), numbers
    yield "frontier", fp.fairness_frontier(learner, X, y, n_points=2, **known), X

    mitigator = reductions.ExponentiatedGradient(learner, fp.SoftDemographicParity(), max_iter=3)
    yield "mitigator", mitigator.fit(X, y, **known), X
    loss = fp.SoftBoundedGroupLoss(reductions.SquareLoss(0, 1), upper_bound=0.2)
    grid = reductions.GridSearch(LinearRegression(), loss, grid_size=2)
    yield "grid-search", grid.fit(X, y, **known), X

    small = {"n_estimators": 2}
    bagged, stock = fp.BaggedGroupClassifier(**small), reductions.DemographicParity()
    mitigator = reductions.ExponentiatedGradient(learner, stock, max_iter=3)
    frozen = FrozenEstimator(LogisticRegression().fit(X, data.sensitive_features))
    for name, sieve, table in [
        ("filter", fp.CertaintyFilter(mitigator, group_model=bagged), X),
        ("filter-frame", fp.CertaintyFilter(group_model=learner), frame),
        ("filter-frozen", fp.CertaintyFilter(group_model=frozen, measure="conformal"), X),
    ]:
        yield name, sieve.fit(table, words, **known), table
    yield "bagged", bagged.fit(frame, *known.values()), frame

    quick = {"hidden_layer_sizes": [3], "max_epochs": 1}
    yield "network", fp.SoftFairNetClassifier(**quick).fit(frame, words, **known), frame
    module = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.ReLU())
    yield "network-module", fp.SoftFairNetClassifier(module=module, **quick).fit(X, y, **known), X
    for kind in fp.BaggedGroupNetClassifier, fp.MeanTeacherClassifier:
        yield kind.__name__, kind(**quick, **small).fit(frame, *known.values()), frame
    for name in "equalized_odds", "error_rate_parity":
        loss = fp.SoftFairLoss(name)
        loss(torch.tensor(X[:, :2]), torch.tensor(y), torch.tensor(data.group_proba.to_numpy()))
        yield f"loss-{name}", loss, X

    for name in fp.baselines.__all__:
        model = getattr(fp.baselines, name)()
        settings = quick | {"group_model": bagged, "related_features": ["zip"]}
        model.set_params(**{k: v for k, v in settings.items() if k in model.get_params()})
        yield name, model.fit(frame, words, **known), frame
    thresholds = ThresholdOptimizer(estimator=learner, grid_size=10)
    pseudo = fp.baselines.PseudoLabelClassifier(thresholds, group_model=bagged)
    yield "pseudo-thresholds", pseudo.fit(X, y, **known), X

    declared = pd.Categorical(*known.values(), categories=["A", "B", "C"])
    for name, groups in [
        ("report", known),
        ("report-declared", {"sensitive_features": declared}),
        ("report-probabilities", {"group_proba": data.group_proba}),
    ]:
        yield name, fp.audit(y, X[:, 1] > 0, X=X, **groups), X
    twice = np.arange(400).repeat(2)
    copies = {"X": X[twice], "sensitive_features": known["sensitive_features"][twice]}
    yield "report-copies", fp.audit(y[twice], X[twice, 1] > 0, **copies), X
    report = fp.audit(y, X[:, 1] > 0, **known)
    yield "sensitivity", report.sensitivity("demographic_parity"), X
    yield "plan", fp.plan_annotation(y, X[:, 1] > 0, X=X, budget=30, **known), X
    scorer = fp.make_gap_scorer("demographic_parity", sensitive_features="kind")
    yield "scorer", scorer, frame.set_index("kind")[["a", "b"]]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    for name, saved, X in everything():
        # A report keeps the figures that it has shown. One is saved with them, the others without.
        asked = saved if name == "report" else copy.deepcopy(saved)
        said = {k: np.asarray(v) for k, v in answers(asked, X[:N_ASKED]).items()}
        joblib.dump((saved, X[:N_ASKED].copy(), said), folder / f"{name}.joblib", compress=9)
        if name == "classifier":
            skops.io.dump(saved, folder / f"{name}.skops", compression=8)
