"""SoftFairNetClassifier: its fairness on tables or text, its `gap_`, or its speed."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
import torch
from protocol import TASKS, Split, split
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from skorch import NeuralNetClassifier
from tqdm import tqdm

import fairlearn_partial as fp
from fairlearn_partial._parallel import run_all
from fairlearn_partial.nets.modules import mlp

NOTIONS = "demographic_parity", "equalized_odds"
SENTENCE = (
    "Aged {age}, {marital-status}, {relationship}. Has {education}, and works {hours-per-week} "
    "hours a week in {occupation}. Capital gain: {capital-gain}."
)


def adult(seed: int) -> list[Any]:
    """Return encoded X, y and sex, each for 80% and 20% of the rows, then a tenth of the sex."""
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
    """Return the fit, and the true equalized odds gaps of the scores and the decisions."""
    table = pd.DataFrame({"score": proba[:, 1], "decision": proba[:, 1] > 0.5})
    rates = table.groupby([y, np.asarray(groups)]).mean().groupby(level=0)
    gaps = rates.max() - rates.min()
    return {
        "cross-entropy": log_loss(y, proba[:, 1]),
        "accuracy": (table["decision"] == y).mean(),
        "summed score gap": gaps["score"].sum(),
        "decision gap": gaps["decision"].max(),
    }


def fairness(seed: int) -> dict[str, dict[str, float]]:
    """Score the defaults, and their neighbours."""
    X, X_test, y, y_test, _, sex_test, recorded = adult(seed)
    results = {}
    for settings in {"fairness_weight": 0}, {}, {"decision_weight": 0}:
        model = fp.SoftFairNetClassifier(random_state=seed, **settings).fit(X, y, recorded)
        scores = measure(model.predict_proba(X_test), y_test, sex_test)
        results[str(settings)] = scores | judge(model.gap_, scores["decision gap"])
    return results


def judge(found: fp.Estimate, true_gap: float) -> dict[str, float]:
    """Compare a `gap_` with the gap on test rows."""
    covers = np.nan if found.reason else found.low <= true_gap <= found.high
    return {"error": abs(found.value - true_gap), "width": found.high - found.low, "covers": covers}


def coverage(seed: int) -> dict[str, dict[str, float]]:
    """Judge `gap_` from 5,000 simulated rows by 100,000 more."""
    data, results = fp.datasets.make_grouped(105_000, random_state=seed), {}
    X, y, groups = data.X, data.y, np.asarray(data.sensitive_features)
    for notion, share in product(NOTIONS, [0.1, 0.5]):
        recorded = fp.datasets.hide_groups(groups[:5000], share, random_state=seed + 1000)
        task = Split(X[:5000], y[:5000], groups[:5000], recorded, X[5000:], y[5000:], groups[5000:])
        model = fp.SoftFairNetClassifier(
            constraints=notion, hidden_layer_sizes=32, max_epochs=6, learning_rate=0.01
        ).fit(task.X, task.y, recorded)
        scores = task.score(model.predict(task.X_test), notion)
        results[f"{notion}, {share:.0%} known"] = scores | judge(model.gap_, scores["gap"])
    return results


def decisions(seed: int, folder: Path | None) -> dict[str, dict[str, float]]:
    """Score a 64-32 network's decisions with and without their own penalty, and its `gap_`."""
    results = {}
    for name in TASKS:
        data = split(name, folder, seed)
        for notion, settings in product(NOTIONS, [{"decision_weight": 0}, {}]):
            model = fp.SoftFairNetClassifier(
                constraints=notion, hidden_layer_sizes=(64, 32), random_state=seed, **settings
            ).fit(data.X, data.y, data.recorded)
            scores = data.score(model.predict(data.X_test), notion)
            results[f"{name} {notion} {settings}"] = scores | judge(model.gap_, scores["gap"])
    return results


def text(seed: int, encoder: str, n_rows: int) -> dict[str, dict[str, float]]:
    """Fine-tune a pretrained encoder on Adult's rows as sentences, for demographic parity."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    data = fp.datasets.load_adult()
    rows = np.random.default_rng(seed).permutation(len(data.y))[: 2 * n_rows]
    y, sex = np.asarray(data.y)[rows], np.asarray(data.sensitive_features)[rows]
    sentences = [SENTENCE.format_map(row) for row in data.X.iloc[rows].to_dict("records")]
    tokens = AutoTokenizer.from_pretrained(encoder)(sentences, padding=True, return_tensors="np")
    X, X_test = ({k: v[part] for k, v in tokens.items()} for part in np.s_[:n_rows, n_rows:])
    recorded, results = fp.datasets.hide_groups(sex[:n_rows], 0.1, random_state=seed), {}
    for weight in 0, 1:
        model = fp.SoftFairNetClassifier(
            constraints="demographic_parity",
            fairness_weight=weight,
            module=partial(
                AutoModelForSequenceClassification.from_pretrained, encoder, dtype="float32"
            ),
            learning_rate=1e-4,
            uncertainty=None,
            random_state=seed,
        ).fit(X, y[:n_rows], recorded)
        decided = pd.Series(model.predict(X_test))
        results[f"fairness_weight={weight}"] = {
            "accuracy": (decided == y[n_rows:]).mean(),
            "true gap": np.ptp(decided.groupby(sex[n_rows:]).mean()),
        } | {end: getattr(model.gap_, end) for end in ("value", "low", "high")}
    return results


class StockNet(NeuralNetClassifier):
    """skorch as its manual has it: per-row extras travel in a dict."""

    def infer(self, x: dict[str, torch.Tensor], **fit_params: Any) -> torch.Tensor:
        """Pass the features alone to the module."""
        return self.module_(x["X"])

    def get_loss(self, y_pred: Any, y_true: Any, X: Any = None, training: bool = False) -> Any:
        """Pass the groups to the loss."""
        return self.criterion_(y_pred, y_true, X["proba"])


def speed(hidden: tuple[int, ...], device: str) -> dict[str, float]:
    """Return the milliseconds that one more epoch takes, with the same loss and batches."""
    X, _, y, _, _, _, recorded = adult(0)
    proba = fp.estimate_group_proba(X, y, sensitive_features=recorded).to_numpy(np.float32)

    def ours(n_epochs: int) -> None:
        settings = {"hidden_layer_sizes": hidden, "batch_size": 1000, "device": device}
        settings |= {"patience": None, "validation_fraction": 0, "proba_source": "features"}
        model = fp.SoftFairNetClassifier(max_epochs=n_epochs, **settings)
        model.fit(X, y, group_proba=proba)

    def bare(n_epochs: int) -> None:
        module, loss = mlp(X.shape[1], hidden, 2).to(device), fp.SoftFairLoss()
        optimizer = torch.optim.Adam(module.parameters(), 0.002, weight_decay=1e-4, fused=True)
        features, labels, groups = (torch.tensor(a, device=device) for a in (X, y, proba))
        for _ in range(n_epochs):
            for rows in torch.randperm(len(y), device=device).split(1000):
                optimizer.zero_grad()
                loss(module(features[rows]), labels[rows], groups[rows]).backward()
                optimizer.step()
        next(module.parameters()).cpu()  # waits for the device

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
            device=device,
        ).fit({"X": X, "proba": proba}, y)

    loops = {"ours": ours, "bare torch": bare, "stock skorch": stock}
    return {name: per_epoch(loop) for name, loop in loops.items()}


def ensemble_speed(hidden: tuple[int, ...], device: str) -> dict[str, float]:
    """Return the milliseconds of an epoch of 16 group networks: batched, side by side, and one."""
    X, *_, recorded = adult(0)
    settings = {"hidden_layer_sizes": hidden, "patience": None, "device": device}
    ways = {
        "batched": {},
        "side by side": {"module": partial(mlp, X.shape[1], hidden, 2)},
        "one member": {"n_estimators": 1},
    }

    def fit(way: dict[str, Any], n_epochs: int) -> None:
        fp.BaggedGroupNetClassifier(max_epochs=n_epochs, **settings, **way).fit(X, recorded)

    return {name: per_epoch(partial(fit, way)) for name, way in ways.items()}


def one_row() -> dict[str, float]:
    """Return the microseconds that predicting a row takes, here and in skorch."""
    X, _, y, *_ = adult(0)
    ours = fp.SoftFairNetClassifier(max_epochs=1, fairness_weight=0, device="cpu").fit(X, y)
    models = {"ours": ours, "stock skorch": NeuralNetClassifier(ours.module_).initialize()}
    return {
        name: 1e4 * min(repeat(partial(model.predict, X[:1]), number=100))
        for name, model in models.items()
    }


def per_epoch(loop: Callable[[int], None]) -> float:
    """Return the milliseconds that an epoch adds, from the fastest of three runs of each length."""
    short, long = (min(repeat(partial(loop, n), repeat=3, number=1)) for n in (1, 9))
    return 1000 * (long - short) / 8


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["fairness", "coverage", "decisions", "text", "speed"])
    parser.add_argument("--data", type=Path, help="the folder of data sets other than Adult")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds run at a time")
    parser.add_argument("--device", default="cpu", help="where to time")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--rows", type=int, default=10_000, help="of text, to train on")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        for timing in speed, ensemble_speed:
            times = {str(sizes): timing(sizes, arguments.device) for sizes in [(512, 64), (64, 32)]}
            print(pd.DataFrame(times).T.round(1))
        print(pd.Series(one_row()).round())
    else:
        job = {
            "fairness": fairness,
            "coverage": coverage,
            "decisions": partial(decisions, folder=arguments.data),
            "text": partial(text, encoder=arguments.encoder, n_rows=arguments.rows),
        }[arguments.what]
        done = run_all((partial(job, seed) for seed in range(arguments.seeds)), arguments.jobs)
        tables = [pd.DataFrame(found, dtype=float).T for found in tqdm(done, total=arguments.seeds)]
        runs = pd.concat(tables)
        print(runs.groupby(level=0, sort=False).agg(["mean", "std", "count"]).round(3).to_string())
