import os

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import fairlearn_partial as fp

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Use one thread: on problems this small, the libraries' thread pools only fight."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    threadpool_limits(1)


@pytest.fixture
def data():
    """A simulated task in which `recorded` knows a fifth of the groups."""
    bunch = fp.datasets.make_grouped(1500, random_state=0)
    bunch.recorded = fp.datasets.hide_groups(bunch.sensitive_features, 0.2, random_state=1)
    return bunch


QUICK = {
    "n_estimators": 3,
    "hidden_layer_sizes": (16,),
    "max_epochs": 4,
    "learning_rate": 0.05,
    "max_clusters": 3,
    "related_features": [0],
    "use_y": True,
    "radius": 0.1,
}


def made_quick(model):
    """Return an estimator with whichever of the quick settings it takes."""
    return model.set_params(**{k: v for k, v in QUICK.items() if k in model.get_params()})
