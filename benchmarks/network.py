"""SoftFairNetClassifier on Adult with 10% of `sex` known: its fairness, or its speed."""

import argparse
from collections.abc import Callable
from time import perf_counter
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from skorch import NeuralNetClassifier
from tqdm import trange

import fairlearn_partial as fp
from fairlearn_partial.nets.modules import mlp

PAPER = {
    "unknown_weight": 0.5,
    "balanced_batches": True,
    "fitted_prior": True,
    "momentum": 1,
    "batch_size": 300,
    "learning_rate": 0.001,
    "validation_fraction": 0.25,
}


def adult(seed: int) -> list[Any]:
    """Return encoded X, y and sex, each for 80% and 20% of the rows, then the recorded sex."""
    data = fp.datasets.load_adult()
    X, X_test, *others = train_test_split(
        data.X, np.array(data.y), data.sensitive_features, test_size=0.2, random_state=seed
    )
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(min_frequency=0.002, handle_unknown="infrequent_if_exist"),
        sparse_threshold=0,
    ).fit(X)
    recorded = fp.datasets.hide_groups(others[2], 0.1, random_state=seed)
    return [*(encoder.transform(x).astype(np.float32) for x in (X, X_test)), *others, recorded]


def measure(proba: np.ndarray, y: np.ndarray, groups: Any) -> dict[str, float]:
    """Return the accuracy, and the true equalized odds gaps of the scores and the decisions."""
    table = pd.DataFrame({"score": proba[:, 1], "decision": proba[:, 1] > 0.5})
    rates = table.groupby([y, np.asarray(groups)]).mean().groupby(level=0)
    gaps = rates.max() - rates.min()
    return {
        "accuracy": (table["decision"] == y).mean(),
        "summed score gap": gaps["score"].sum(),
        "decision gap": gaps["decision"].max(),
    }


def fairness(seed: int) -> dict[str, dict[str, float]]:
    """Score the defaults, and the paper's settings with its own group networks."""
    X, X_test, y, y_test, _, sex_test, recorded = adult(seed)
    clues, known = np.c_[X, y], recorded.notna().to_numpy()
    nets = fp.BaggedGroupNetClassifier(hidden_layer_sizes=(512, 64), random_state=seed)
    members = nets.fit(clues, recorded).predict_member_proba(clues)
    # One-hot known rows leave nothing to recalibrate on, as in the paper.
    members[known] = (recorded[known].to_numpy(str)[:, None] == nets.classes_)[:, None]
    methods = {
        "No penalty": ({"fairness_weight": 0}, None),
        "Defaults": ({}, None),
        "unknown_weight=0.5": ({"unknown_weight": 0.5}, None),
        "Paper, one network": (PAPER | {"uncertainty": None}, members[:, 0]),
        "Paper, marginal": (PAPER | {"uncertainty": "marginal"}, members),
        "Paper, Bayesian": (PAPER | {"uncertainty": "bayesian"}, members),
    }
    results = {}
    for name, (settings, proba) in methods.items():
        start = perf_counter()
        model = fp.SoftFairNetClassifier(random_state=seed, **settings)
        model.fit(X, y, recorded, group_proba=proba)
        results[name] = measure(model.predict_proba(X_test), y_test, sex_test)
        results[name]["seconds"] = perf_counter() - start
    return results


class StockNet(NeuralNetClassifier):
    """skorch as its manual has it: per-row extras travel in a dict."""

    def infer(self, x: dict[str, torch.Tensor], **fit_params: Any) -> torch.Tensor:
        """Pass the features alone to the module."""
        return self.module_(x["X"])

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Any:
        """Pass the groups to the loss."""
        return self.criterion_(y_pred, y_true, X["proba"])


def speed(hidden: tuple[int, ...]) -> dict[str, float]:
    """Return the milliseconds that one more epoch takes, with the same loss and batches."""
    X, _, y, _, _, _, recorded = adult(0)
    proba = fp.estimate_group_proba(X, y, sensitive_features=recorded).to_numpy(np.float32)

    def ours(n_epochs: int) -> None:
        settings = {"hidden_layer_sizes": hidden, "batch_size": 1000, "device": "cpu"}
        model = fp.SoftFairNetClassifier(max_epochs=n_epochs, patience=None, **settings)
        model.fit(X, y, group_proba=proba)

    def bare(n_epochs: int) -> None:
        module, loss = mlp(X.shape[1], hidden, 2), fp.SoftFairLoss()
        optimizer = torch.optim.Adam(module.parameters(), 0.002, weight_decay=1e-4, fused=True)
        features, labels, groups = map(torch.tensor, (X, y, proba))
        for _ in range(n_epochs):
            for rows in torch.randperm(len(y)).split(1000):
                optimizer.zero_grad()
                loss(module(features[rows]), labels[rows], groups[rows]).backward()
                optimizer.step()

    def stock(n_epochs: int) -> None:
        StockNet(
            mlp(X.shape[1], hidden, 2),
            criterion=fp.SoftFairLoss(),
            optimizer=torch.optim.Adam,
            optimizer__weight_decay=1e-4,
            optimizer__fused=True,
            lr=0.002,
            max_epochs=n_epochs,
            batch_size=1000,
            iterator_train__shuffle=True,
            train_split=None,
            verbose=0,
        ).fit({"X": X, "proba": proba}, y)

    loops = {"ours": ours, "bare torch": bare, "stock skorch": stock}
    return {name: 100 * (best(loop, 11) - best(loop, 1)) for name, loop in loops.items()}


def best(loop: Callable[[int], None], n_epochs: int) -> float:
    """Return the seconds of the fastest of three runs."""
    return min(repeat(lambda: loop(n_epochs), repeat=3, number=1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["fairness", "speed"])
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.what == "speed":
        print(pd.DataFrame({str(h): speed(h) for h in [(512, 64), (64, 32)]}).T.round(1))
    else:
        runs = pd.concat([pd.DataFrame(fairness(seed)).T for seed in trange(arguments.seeds)])
        print(runs.groupby(level=0, sort=False).agg(["mean", "std"]).round(3).to_string())
