"""Bundled Adult, a generator with known truth, and ways to hide groups."""

from fairlearn_partial.datasets.adult import load_adult
from fairlearn_partial.datasets.hiding import hide_groups
from fairlearn_partial.datasets.synthetic import make_grouped

__all__ = ["hide_groups", "load_adult", "make_grouped"]
