"""Time each baseline, with its defaults, on all of Adult with 10% of `sex` known."""

from time import perf_counter

import fairlearn_partial as fp

if __name__ == "__main__":
    adult = fp.datasets.load_adult()
    sex = fp.datasets.hide_groups(adult.sensitive_features, 0.1, random_state=0)
    for name in sorted(fp.baselines.__all__):
        model = getattr(fp.baselines, name)()
        if name == "FairRFClassifier":
            model.set_params(related_features=["age", "relationship", "marital-status"])
        start = perf_counter()
        model.fit(adult.X, adult.y, sex)
        print(f"{name:24}{perf_counter() - start:5.1f} s")
