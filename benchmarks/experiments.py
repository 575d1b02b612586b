"""Every experiment, as data."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import dsr_paper
import reports
import soft_paper

Axes = dict[str, list[Any]]

_CELEBA = "https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html"
_ACS = "acs_income_2018.parquet", "https://github.com/socialfoundations/folktables"
_LSAC = "lsac.parquet", "https://github.com/tailequy/fairness_dataset"
SOURCES = {
    "acs": _ACS,
    "races": _ACS,
    "celeba": ("celeba.csv.zip", _CELEBA),
    "celeba-smiling": ("celeba.csv.zip", _CELEBA),
    "compas": ("compas.parquet", "https://github.com/propublica/compas-analysis"),
    "hmda": ("hmda.parquet", "https://github.com/jphall663/GWU_rml"),
    "lsac": _LSAC,
    "lsac-gender": _LSAC,
    "texas": ("texas_payroll.parquet", "https://salaries.texastribune.org"),
    "fashion": ("fashion-mnist", "https://github.com/zalandoresearch/fashion-mnist"),
    "Smiling": ("celeba", _CELEBA),
    "Attractive": ("celeba", _CELEBA),
}


@dataclass(frozen=True)
class Experiment:
    """A function, the settings to call it with, and how to show what it returns.

    Each of `parts` adds to `axes`, and every combination of their values is a run. `sizes` holds
    the number of seeds and the axes that change at each size. An experiment that lacks a size
    runs at that size only when it is named.
    """

    measure: Callable[..., dict[str, float]]
    axes: Axes
    sizes: dict[str, tuple[int, Axes]]
    table: Callable[..., str]
    figure: Callable[..., Any] | None = None
    parts: list[Axes] = field(default_factory=lambda: [{}])

    def runs(self, size: str, varied: Axes, n_seeds: int | None, first: int) -> list[dict]:
        """Return each run's arguments. Runs that share a group model are neighbours."""
        default_seeds, changed = self.sizes.get(size, (1, {}))
        runs = []
        for seed, part in product(range(first, first + (n_seeds or default_seeds)), self.parts):
            axes = self.axes | changed | part
            for name in axes.keys() & varied.keys():
                # A value that some part names is for that part. Any other is for the rest.
                named = [v for other in self.parts for v in other.get(name, [])]
                axes[name] = [
                    v for v in varied[name] if v in axes[name] or not (name in part or v in named)
                ]
            runs += [dict(zip(axes, v, strict=True), seed=seed) for v in product(*axes.values())]
        return runs


DP, EOP, EOD = "demographic_parity", "true_positive_rate_parity", "equalized_odds"
SETS = ["adult", "compas", "lsac-gender", "acs", "celeba"]
PROXIES = ["true groups", "Proxy-KNN", "Proxy-DNN", "certain", "certain-released"]
DSR = {"data": SETS, "rows": [8000], "epochs": [50], "notion": [DP], "bound": [0.01]}
TABLES = {"rows": [15_000], "epochs": [150]}
DSR_QUICK = 1, {"data": ["adult"], "rows": [2000], "epochs": [20], "learner": ["logistic"]}
DSR_FULL = {"rows": [None], "epochs": [150], "notion": [DP, EOP, EOD]}
BOUNDS = {"bound": [0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2]}
SOFT = {"data": ["adult-no-capital"], "validation": ["annotated"], "rows": [None]}
SOFT |= {"group_nets": ["paper"], "share": [0.05, 0.1, 0.25, 0.5]}
SOFT_QUICK = 1, {"rows": [3000], "share": [0.1], "group_nets": ["small"]}
IMAGES = {"group_nets": ["small"], "share": [0.05], "method": [*soft_paper.PAPER, "defaults"]}
IMAGES |= {"validation": ["partial"]}
OURS = ["unconstrained", "soft-constraints", "postprocess", "reduction", "reduction-all-known"]
OURS += ["fixed-rate", "fixed-rate-all-known"]
PEERS = ["known-only", "pseudo-labels", "linear-post", "fairret", "oxonfair", "all-known"]
IMAGE_PARTS = [{}, {"share": [1], "method": ["vanilla", "reg_gap"]}]


def _against_peers(**run: Any) -> dict[str, float]:
    import fairness  # which needs the bench extra

    return fairness.measure(**run)


def _comparison(data: str, learner: str, n_seeds: int) -> Experiment:
    plain = ["unconstrained", *dsr_paper.BASELINES, "uncertain", "uncertain-released"]
    constrained = ["true groups", "certain", "certain-released", "FairClassifier"]
    return Experiment(
        dsr_paper.measure,
        DSR | TABLES | {"data": [data], "learner": [learner]},
        {"docs": (n_seeds, {}), "full": (7, DSR_FULL | {"notion": [DP]})},
        reports.comparison,
        parts=[{"method": plain}, {"method": constrained, "notion": [DP, EOP, EOD]}],
    )


EXPERIMENTS = {
    "soft-labels": Experiment(
        soft_paper.measure,
        SOFT | {"method": [*soft_paper.PAPER, "defaults", "FairClassifier"]},
        {"quick": SOFT_QUICK, "docs": (5, {}), "full": (50, {})},
        reports.by_share,
        reports.share_figure,
        [{}, {"share": [1], "method": ["vanilla", "reg_gap", "defaults", "FairClassifier"]}],
    ),
    "soft-settings": Experiment(
        soft_paper.measure,
        SOFT | {"data": ["adult", "adult-no-capital"], "validation": ["partial", "annotated"]},
        {"docs": (5, {}), "full": (50, {})},
        reports.by_share,
        parts=[
            {"share": [0.1], "method": ["pseudo", "soft_reg"]},
            {"share": [1], "method": ["vanilla", "reg_gap"]},
        ],
    ),
    "table-6": _comparison("celeba-smiling", "logistic", 5),
    "table-7": _comparison("adult", "network", 3),
    "trade-offs": Experiment(
        dsr_paper.measure,
        DSR | {"learner": ["logistic", "forest", "trees"], "bound": [0.01, 0.05], "kept": [0.5]},
        {"quick": DSR_QUICK, "docs": (2, {}), "full": (7, DSR_FULL | BOUNDS)},
        partial(reports.by_set, rows=["learner", "method", "bound"]),
        partial(reports.curves, along="bound"),
        [{"method": [*PROXIES, "FairClassifier"]}, {"method": ["unconstrained"], "bound": [1]}],
    ),
    "thresholds": Experiment(
        dsr_paper.measure,
        DSR | {"learner": ["logistic"], "method": ["certain", "uncertain"], "kept": [1, 0.5, 0.25]},
        {
            "quick": DSR_QUICK,
            "docs": (3, {}),
            "full": (7, DSR_FULL | {"learner": ["logistic", "forest", "trees"]}),
        },
        partial(reports.by_set, rows=["learner", "method", "kept"]),
        partial(reports.curves, along="kept"),
    ),
    "adversarial": Experiment(
        dsr_paper.measure,
        DSR | {"data": SETS[:2], "learner": ["adversarial"], "alpha": [0.3, 1], "kept": [0.5]},
        {"docs": (3, {}), "full": (7, DSR_FULL | {"notion": [DP, EOD], "alpha": [0, 0.3, 0.6, 1]})},
        partial(reports.by_set, rows=["method", "alpha"]),
        parts=[{"method": PROXIES}, {"method": ["unconstrained"], "alpha": [0]}],
    ),
    "fashion": Experiment(
        soft_paper.measure,
        {"data": ["fashion"], "rows": [6000]} | IMAGES,
        {"docs": (3, {}), "full": (10, {"rows": [None], "group_nets": ["paper"]})},
        reports.by_share,
        parts=IMAGE_PARTS,
    ),
    "faces": Experiment(
        soft_paper.measure,
        {"data": ["Smiling", "Attractive"], "rows": [None]} | IMAGES | {"group_nets": ["paper"]},
        {},
        reports.by_share,
        parts=IMAGE_PARTS,
    ),
    "peers": Experiment(
        _against_peers,
        {
            "data": ["adult", "acs", "celeba", "compas"],
            "learner": ["logistic"],
            "depends_on": [None],
            "notion": [DP, EOD],
            "method": [*OURS, *PEERS],
        },
        {
            "quick": (
                1,
                {"data": ["adult"], "method": ["unconstrained", "known-only", "reduction"]},
            ),
            "docs": (8, {}),
            "full": (8, {}),
        },
        partial(reports.by_set, rows=["method"]),
    ),
}
