"""Our methods beside other libraries', each asked for a gap of 0.01 with few groups known."""

from functools import lru_cache
from typing import Any

import fairness
import numpy as np
import torch
from protocol import Split, split
from sklearn.base import clone


def with_fairret(data: Split, learner: Any, notion: str) -> np.ndarray:
    """Train a linear model with fairret's penalty at strength 1, on soft group weights."""
    from fairret import statistic
    from fairret.loss import NormLoss

    guesser, known = fairness._guesser(data), data.recorded.notna().to_numpy()
    soft = guesser.predict_proba(np.c_[data.X, data.y])
    soft[known] = data.groups[known, None] == guesser.classes_
    X, y, soft = (torch.tensor(a, dtype=torch.float32) for a in (data.X, data.y[:, None], soft))
    by_label = notion == "equalized_odds"
    rates = statistic.TruePositiveRate(), statistic.FalsePositiveRate()
    penalty = NormLoss(
        statistic.StackedLinearFractionalStatistic(*rates) if by_label else statistic.PositiveRate()
    )
    model, generator = torch.nn.Linear(X.shape[1], 1), torch.Generator().manual_seed(0)
    for weights in model.parameters():
        torch.nn.init.zeros_(weights)
    optimizer, n_steps = torch.optim.Adam(model.parameters(), 0.05), 300
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, n_steps)
    for rows in torch.randint(len(y), (n_steps, 4096), generator=generator):
        optimizer.zero_grad()
        logits = model(X[rows])
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, y[rows])
        (loss + penalty(logits, soft[rows], *[y[rows]] * by_label)).backward()
        optimizer.step()
        schedule.step()
    return 1 * (model(torch.tensor(data.X_test, dtype=torch.float32)) > 0).numpy().ravel()


def with_oxonfair(data: Split, learner: Any, notion: str) -> np.ndarray:
    """Set OxonFair's thresholds for inferred groups, by the gap among the known rows."""
    from oxonfair import DataDict, FairPredictor, group_metrics

    known = data.recorded.notna().to_numpy()
    X, y, groups = data.X[known], data.y[known], data.groups[known]
    guesser = clone(fairness.LEARNERS["logistic"]).fit(X, groups)
    model = clone(learner).fit(data.X, data.y)
    fair = FairPredictor(model, DataDict(y, X, groups), inferred_groups=guesser)
    metric = "equalized_odds_max" if notion == "equalized_odds" else notion
    fair.fit(group_metrics.accuracy, getattr(group_metrics, metric), fairness.GAP)
    return np.ravel(fair.predict({"data": data.X_test}))


METHODS = fairness.METHODS | {"fairret": with_fairret, "oxonfair": with_oxonfair}
_split = lru_cache(1)(split)


def measure(
    *, folder: Any, data: str, seed: int, learner: str, depends_on: Any, notion: str, method: str
) -> dict[str, float]:
    """Train one method, and return its test accuracy and true gap."""
    task = _split(data, folder, seed, depends_on)
    return task.score(METHODS[method](task, fairness.LEARNERS[learner], notion), notion)
