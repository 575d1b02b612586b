"""Hide 95% of Adult's `sex`, train four models, and print how fair each really is."""

import argparse

from fairlearn.metrics import demographic_parity_difference
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tqdm import tqdm

import fairlearn_partial as fp


def main() -> None:
    """Run the demonstration."""
    argparse.ArgumentParser(prog="python -m fairlearn_partial", description=__doc__).parse_args()
    adult = fp.datasets.load_adult()
    X, X_test, y, y_test, sex, sex_test = train_test_split(
        adult.X, adult.y, adult.sensitive_features, test_size=0.3, random_state=0
    )
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(min_frequency=0.002, handle_unknown="infrequent_if_exist"),
        sparse_threshold=0,
    )
    X, X_test = encoder.fit_transform(X), encoder.transform(X_test)
    recorded = fp.datasets.hide_groups(sex, 0.05, random_state=0)
    known = recorded.notna().to_numpy()
    print(f"Adult: {len(y):,} training rows, with sex on record for {known.sum():,}.\n")

    learner = LogisticRegression(solver="newton-cholesky")
    predictions = {"Unconstrained": learner.fit(X, y).predict(X_test)}
    jobs = {
        "Known rows only": (DemographicParity, X[known], y[known], recorded[known]),
        "Soft constraints": (fp.SoftDemographicParity, X, y, recorded),
        "All groups known": (DemographicParity, X, y, sex),
    }
    progress = tqdm(jobs.items(), desc="Training", leave=False, disable=None)
    for name, (moment, features, labels, groups) in progress:
        mitigator = ExponentiatedGradient(learner, moment(difference_bound=0.005))
        mitigator.fit(features, labels, sensitive_features=groups)
        predictions[name] = mitigator.predict(X_test, random_state=0)

    print(f"{'Model':<18}{'Accuracy':>10}{'True gap':>10}")
    for name, predicted in predictions.items():
        gap = demographic_parity_difference(y_test, predicted, sensitive_features=sex_test)
        print(f"{name:<18}{accuracy_score(y_test, predicted):>10.3f}{gap:>10.3f}")
    print(
        "\nThe true gap is the difference between men's and women's selection rates,\n"
        f"on {len(y_test):,} test rows with everyone's real sex."
    )


if __name__ == "__main__":
    main()
