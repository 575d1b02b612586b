"""Count and sum by cluster. Clusters are numbered from 0."""

import numpy as np
import pandas as pd

from fairlearn_partial._matrices import one_hot
from fairlearn_partial._types import Floats, Ints


def is_clustered(clusters: Ints) -> bool:
    """Return whether any cluster has several rows. No number may be skipped."""
    return bool(clusters.max() + 1 < len(clusters))


def count_distinct(values: Ints, codes: Ints, n_codes: int = 0) -> Ints:
    """Return the number of different values, such as clusters, among the rows with each code."""
    values = values - values.min(initial=0)
    width = values.max(initial=0) + 1
    return np.bincount(pd.unique(codes * width + values) // width, minlength=n_codes)


def cluster_sums(values: Floats, clusters: Ints) -> Floats:
    """Return the sum of the rows of `values` in each cluster."""
    return one_hot(clusters, clusters.max() + 1).T @ values


def cluster_sizes(clusters: Ints) -> Ints:
    """Return the number of rows in each row's cluster."""
    return np.bincount(clusters)[clusters]


def intracluster_correlation(residuals: Floats, clusters: Ints) -> float:
    """Return the correlation, from 0 to 1, between the residuals of two rows in one cluster."""
    squares = residuals**2
    products = (np.bincount(clusters, residuals) ** 2).sum() - squares.sum()
    return float(np.clip(products / max((cluster_sizes(clusters) - 1) @ squares, 1e-100), 0, 1))
