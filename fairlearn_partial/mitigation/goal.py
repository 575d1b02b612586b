"""What the user asks for, as a problem to solve and as rates to measure."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from fairlearn_partial._statistics import GroupMeans, Notion, Statistic, compared_pairs
from fairlearn_partial._types import Floats, Ints, Mask
from fairlearn_partial.groups.diagnostics import check_two_groups
from fairlearn_partial.groups.membership import Membership, count_members
from fairlearn_partial.groups.names import place
from fairlearn_partial.inference.proxy import UNINFORMATIVE, stable_linear_shares
from fairlearn_partial.mitigation.problem import Block, Problem
from fairlearn_partial.mitigation.task import Task

MAX_RATES = 400
MAX_LIMITS = 5_000
_SELECTION_TOLERANCE = 0.002
# A prediction needs no label, like being selected. A residual needs one, like being wrong.
MEAN_PREDICTION = Notion((Statistic("mean_prediction", "selected"),))
MEAN_RESIDUAL = Notion((Statistic("mean_residual", "wrong"),))
REGRESSION_NOTIONS = {
    "mean_prediction_parity": MEAN_PREDICTION,
    "mean_residual_parity": MEAN_RESIDUAL,
}


@dataclass(frozen=True)
class Goal:
    """A fairness notion, with its bounds and the costs of the errors.

    Attributes
    ----------
    notion : Notion
        What is compared.
    max_gap, min_ratio : float or None
        The bounds between any two groups.
    to_overall : tuple of float, or None
        A Moment's bound between each group and everybody: r and s in ``r * one - other <= s``.
    costs : tuple of float, or None
        Those of a false positive and a false negative. None leaves them to the learner.
    selection_rate : float or None
        The share of rows that must get the positive class.
    groups : list or None
        The groups that are bounded, or None for all.
    reference : hashable or None
        The group with which the others are compared, or None to compare every pair.
    narrower : tuple of float
        Smaller selection rates at which the bounds must also hold, in falling order.
    """

    notion: Notion
    max_gap: float | None
    min_ratio: float | None
    to_overall: tuple[float, float] | None
    costs: tuple[float, float] | None
    selection_rate: float | None
    groups: list[Hashable] | None
    reference: Hashable | None
    narrower: tuple[float, ...] = ()

    @property
    def is_symmetric(self) -> bool:
        """Whether the goal is the same whichever of two classes is positive."""
        has_ratio = self.min_ratio is not None or (self.to_overall or (1,))[0] != 1
        return (
            self.notion.is_symmetric
            and not (has_ratio and self.notion.is_about_selection)
            and len(set(self.costs or ())) < 2
            and self.selection_rate is None
        )

    @property
    def selection_rates(self) -> tuple[float, ...]:
        """All shares of rows that are selected, in falling order."""
        return () if self.selection_rate is None else (self.selection_rate, *self.narrower)

    def tightened(self, share: float) -> Goal:
        """Return the goal that allows only a share of the distance between groups."""
        return replace(
            self,
            max_gap=None if self.max_gap is None else share * self.max_gap,
            min_ratio=None if self.min_ratio is None else 1 - share * (1 - self.min_ratio),
        )

    def comparisons(self, task: Task) -> Iterator[tuple[Floats, Mask]]:
        """Yield each table that is averaged, and the rows among which groups are compared."""
        return task.comparisons(self.notion, task.groups.strata)

    @property
    def reference_position(self) -> int | None:
        """The position of the reference group among the `bounded` ones."""
        return None if self.reference is None else 0

    def bounded(self, names: list[Hashable]) -> list[int]:
        """Return the positions of the bounded groups among all, with any reference group first."""
        reference = [] if self.reference is None else [self.reference]
        positions = list(
            dict.fromkeys(place(group, names) for group in reference + (self.groups or names))
        )
        if self.groups is not None and len(positions) < 2:
            raise ValueError(f"groups is {self.groups!r}. Pass two or more, or a reference_group.")
        return positions

    def check_size(self, task: Task) -> None:
        """Refuse a goal with too many rates, by what is clear before any model is fitted."""
        data = task.groups.data
        bounded = self.bounded(data.recorded.names)
        possible = data.recorded.allowed() & (task.weights > 0)[:, None]
        n_members = 1
        if data.external is not None and data.likelihood is None and not data.can_recalibrate:
            possible &= (data.external.mean > 0) | (data.known | ~data.external.given)[:, None]
            n_members += not (data.known.all() or data.is_from_features)  # for the linear estimate
        if task.ensemble and not data.known.all():
            n_members += count_members(task.group_model, data) - 1
        n_copies = n_members * (1 + len(self.narrower))
        sizes = [possible[rows][:, bounded].any(axis=0).sum() for _, rows in self.comparisons(task)]
        check_rates(
            [size + (self.to_overall is not None) for size in map(int, sizes) if size] * n_copies
        )

    def cost_table(self, task: Task, by_default: Callable[[], Floats]) -> Floats:
        """Return the cost of each label and decision, scaled so that errors average 1."""
        costs = by_default() if self.costs is None else np.take(self.costs, task.positive_last)
        return (1 - np.eye(len(costs))) * (costs / costs.mean())[:, None]

    def blocks(self, task: Task, membership: Membership) -> tuple[list[Block], list[list[int]]]:
        """Return the means that the goal concerns, and the positions of each set of group rates.

        The first is the error rate. In each set, any reference group's rate comes first, and
        everybody's comes last if it is needed.
        """
        check_two_groups(membership.groups)
        n_rows = len(task.y)
        labelled = GroupMeans(np.ones((n_rows, 1)), task.weights, task.labelled - 1, 1)
        blocks, sets = [Block(labelled, 1 - np.eye(len(task.classes)))], []
        if self.selection_rate is not None:
            everybody = GroupMeans(np.ones((n_rows, 1)), task.weights, np.zeros(n_rows, int), 1)
            blocks.append(Block(everybody, _decides(task.positive_last[-1], 2)))
        position, bounded = len(blocks), self.bounded(membership.groups)
        for table, rows in self.comparisons(task):
            if not task.weights[rows].any():
                continue
            for shares in _readings(membership, task.weights, rows):
                shares = shares if self.groups is self.reference is None else shares[:, bounded]
                if self.reference is not None and task.weights * rows @ shares[:, 0] <= 0:
                    continue
                if self.to_overall is not None:
                    shares = np.c_[shares, np.ones(n_rows)]
                blocks.append(Block(GroupMeans(shares, task.weights, rows - 1, 1), table))
                sets.append(list(range(position, position + len(blocks[-1].filled))))
                position += len(sets[-1])
                check_rates([len(rates) for rates in sets])
        if not sets:
            raise ValueError(
                "No row with any weight has the label that the constraint compares. Check y, "
                "pos_label and sample_weight."
            )
        return blocks, sets

    def pairs(self, rates: list[int]) -> list[list[int]]:
        """Return the ordered pairs of group rates that are compared, in one set of `blocks`."""
        groups = np.array(rates if self.to_overall is None else rates[:-1], dtype=int)
        return groups[np.argwhere(compared_pairs(len(groups), self.reference_position))].tolist()

    def problem(self, y: Ints, blocks: list[Block], sets: list[list[int]]) -> Problem:
        """Return the problem that holds some `blocks` within the bounds."""
        rows: list[Any] = []  # each stands for factor * means[a] - means[b] <= bound
        for groups in sets:
            if self.to_overall is not None:
                pairs = [pair for k in groups[:-1] for pair in permutations([k, groups[-1]])]
                rows += [(*pair, *self.to_overall) for pair in pairs]
            if self.max_gap is not None:
                rows += [(*pair, 1.0, self.max_gap) for pair in self.pairs(groups)]
            if self.min_ratio is not None:
                rows += [(*pair, self.min_ratio, 0.0) for pair in self.pairs(groups)]
        unit = np.eye(sets[-1][-1] + 1)
        limits = [factor * unit[a] - unit[b] for a, b, factor, _ in rows]
        bounds = [bound for *_, bound in rows]
        if self.selection_rate is not None:
            limits += [unit[1], -unit[1]]
            bounds += [sign * self.selection_rate + _SELECTION_TOLERANCE for sign in (1, -1)]
        return Problem(y, blocks, np.reshape(limits, (-1, len(unit))), np.array(bounds))


def check_rates(sizes: list[int]) -> None:
    """Refuse sets of group rates of these sizes, if they are more than the search can hold."""
    if sum(sizes) > MAX_RATES or sum(size**2 for size in sizes) > MAX_LIMITS:
        raise ValueError(
            f"The constraint has more than {MAX_RATES} rates or {MAX_LIMITS} pairs of rates, "
            "counting all groups, classes, control strata, cut-offs and ensemble members. Merge "
            "small groups, or pass fewer of the others."
        )


def _decides(decision: int, n_classes: int) -> Floats:
    """Return the table whose mean is the share of rows with a decision."""
    return np.eye(n_classes)[np.full(n_classes, decision)]


def _readings(membership: Membership, weights: Floats, rows: Mask) -> Iterator[Floats]:
    """Yield each set of group shares under which the bounds must hold."""
    yield from membership.members.swapaxes(0, 1)
    if membership.is_attenuated:
        # Weighting by unchecked probabilities understates a gap, and regressing overstates it.
        shares = stable_linear_shares(membership.proba, weights * rows)
        if np.isnan(shares).any() or np.ptp(membership.proba[rows], axis=0).max() < 1e-9:
            raise ValueError(UNINFORMATIVE)
        yield shares
