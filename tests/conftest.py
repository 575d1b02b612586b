import pytest
from hypothesis import settings

import fairlearn_partial as fp

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    """A simulated task in which `recorded` knows a fifth of the groups."""
    bunch = fp.datasets.make_grouped(1500, random_state=0)
    bunch.recorded = fp.datasets.hide_groups(bunch.sensitive_features, 0.2, random_state=1)
    return bunch
