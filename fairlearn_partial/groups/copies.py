"""Tell copies of known rows, as oversampling makes them, from people who merely look alike."""

import numpy as np
import pandas as pd

from fairlearn_partial._copies import find_among_look_alikes
from fairlearn_partial._hashing import hash_rows
from fairlearn_partial._inputs import Floats, Ints
from fairlearn_partial.groups.clues import MAX_CLASSES
from fairlearn_partial.groups.matrices import Matrix

_STANDARD_ERRORS = 4
_LEAST_EXCESS = 1 / 3  # of the sets that would not be wholly known by chance


def number_people(
    features: Matrix, y: pd.Series | None, group: Ints, chance: Floats | None
) -> Ints:
    """Return a number for each row that only its copies share.

    A known row's look-alikes are known as often as `chance` says, and its copies always. If sets of
    equal rows are wholly known far too often, those that agree in `group` count as one person.
    Where look-alikes are common, a set holds several people, and is first tried as such.
    """
    everyone, known = np.arange(len(group)), group >= 0
    if not known.any() or not pd.Index(hash_rows(features[known])).has_duplicates:
        return everyone
    kind = pd.factorize(hash_rows(features))[0]
    labels = 0 * kind if y is None or y.nunique() > MAX_CLASSES else pd.factorize(y)[0]
    if (people := find_among_look_alikes(kind, labels, group)) is not None:
        return people
    size, one = np.bincount(kind), np.empty(kind.max() + 1, dtype=int)
    one[kind] = everyone
    agree = np.bincount(kind, group != group[one[kind]]) == 0

    telling = (size > 1) & (np.bincount(kind, known) > 0)
    each = known.mean() if chance is None else (np.bincount(kind, chance) / size)[telling]
    by_chance = each ** size[telling] / (1 - (1 - each) ** size[telling])
    excess, room = agree[telling].sum() - by_chance.sum(), (1 - by_chance).sum()
    noise = np.sqrt(by_chance @ (1 - by_chance).clip(0) + 1)
    if excess < max(_STANDARD_ERRORS * noise, _LEAST_EXCESS * room):
        return everyone
    # Unknown rows cannot disagree, so large sets of them are taken for look-alikes.
    are_copies = agree & (size <= size[agree & telling].max())
    return np.where(are_copies[kind], one[kind], everyone)


def count_repeats(people: Ints) -> Ints:
    """Return how many rows each row's person has."""
    return np.bincount(people)[people]
