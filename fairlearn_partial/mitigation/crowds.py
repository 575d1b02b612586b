"""Keep the directions from saying anything of one person's group, or of a few people's."""

import numpy as np
import pandas as pd

from fairlearn_partial._clusters import cluster_sums, is_clustered
from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._matrices import count_filled
from fairlearn_partial._types import Ints, Mask, Matrix
from fairlearn_partial.groups.data import GroupData

_CROWD = 30
_COMMON = 0.05


def describes_a_crowd(
    features: Matrix, encoder: FeatureEncoder, data: GroupData, rows: Ints
) -> Mask:
    """Mark the encoded columns of some rows that may be given a slope.

    Such a column differs from its usual value in 30 clusters, or in a quarter of all. A text column
    whose values mostly settle the group may be an id that was not passed as the clusters. Of its
    values, only those of a twentieth of the rows are marked.
    """
    n_rows = n_people = count_filled(features)
    if is_clustered(data.clusters):
        n_people = count_filled(cluster_sums(abs(features), data.clusters[rows]))
    is_crowd = n_people >= min(_CROWD, len(np.unique(data.clusters[rows])) / 4)
    shown, kinds = data.known[rows], data.recorded.group[rows]
    if not shown.any() and data.external is not None:
        shown = data.external.given[rows]
        kinds = np.unique(data.external.mean[rows, 0], return_inverse=True)[1]
    for levels in encoder.level_blocks():
        who, level = features[np.flatnonzero(shown)][:, levels].nonzero()
        if _settles(level, kinds[shown][who]):
            is_crowd[levels] &= n_rows[levels] >= _COMMON * len(rows)
    return is_crowd


def _settles(values: Ints, kinds: Ints) -> bool:
    """Return whether rows with one value differ in kind at most half as often as any two rows do.

    Each value counts once, so neither some wrong records nor a blank that many people share can
    make an id pass for a category. Values that no two rows share show nothing.
    """

    def differing(values: Ints) -> pd.Series:
        counts = pd.DataFrame({"value": values, "kind": kinds}).value_counts()
        rows, same = (c.groupby("value").sum() for c in (counts, counts * (counts - 1)))
        return (1 - same / (rows * (rows - 1))).dropna()

    return not differing(values).mean() > differing(0 * values).mean() / 2
