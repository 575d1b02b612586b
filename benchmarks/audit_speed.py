"""Time the audit beside MetricFrame's bootstrap on Adult, and alone on larger simulated tables."""

from collections.abc import Callable
from functools import partial
from itertools import product
from timeit import repeat

from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.linear_model import LogisticRegression

import fairlearn_partial as fp


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """Return the best of some runs."""
    return min(repeat(job, number=1, repeat=repeats))


def full_audit(*columns: object, **arguments: object) -> tuple:
    """Work out five metrics by group and every gap, with their intervals."""
    report = fp.audit(*columns, **arguments)
    return report.by_group, report.gaps


def on_adult() -> None:
    """Compare with 100 resamples of three metrics."""
    adult = fp.datasets.load_adult()
    numbers = adult.X.select_dtypes("number")
    y_pred = LogisticRegression(solver="newton-cholesky").fit(numbers, adult.y).predict(numbers)
    sex = adult.sensitive_features
    metrics = {f.__name__: f for f in (selection_rate, true_positive_rate, false_positive_rate)}
    given = {"metrics": metrics, "y_true": adult.y, "y_pred": y_pred, "sensitive_features": sex}
    peer = seconds(partial(MetricFrame, **given, n_boot=100, ci_quantiles=[0.025, 0.975]))
    print(f"MetricFrame, 100 resamples: {peer:.1f} s")
    for share in (1, 0.05):
        groups = fp.datasets.hide_groups(sex, share, random_state=0)
        own = seconds(partial(full_audit, adult.y, y_pred, sensitive_features=groups, X=adult.X), 3)
        print(f"audit, {share:.0%} known: {own:.3f} s, {peer / own:.0f} times faster")


def on_simulated() -> None:
    """Time small and large tables, with few groups and many."""
    for n_rows, n_groups in product([1000, 100_000, 1_400_000], [2, 20]):
        data = fp.datasets.make_grouped(n_rows, n_groups=n_groups, random_state=0)
        some = fp.datasets.hide_groups(data.sensitive_features, 500 / n_rows, random_state=0)
        audit = partial(full_audit, data.y, data.X[:, 0] > 0, X=data.X)
        times = [
            seconds(partial(audit, sensitive_features=g)) for g in (data.sensitive_features, some)
        ]
        print(
            f"{n_rows:,} rows, {n_groups} groups: all known {times[0]:.2f} s, 500 {times[1]:.2f} s"
        )


if __name__ == "__main__":
    on_adult()
    on_simulated()
