"""What the user asks for, as a problem to solve and as rates to measure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

import numpy as np

from fairlearn_partial._inputs import Floats, Ints, Mask
from fairlearn_partial.auditing.evidence import Evidence
from fairlearn_partial.auditing.intervals import Rates
from fairlearn_partial.auditing.proxies import linear_shares
from fairlearn_partial.constraints.attenuation import TOO_ALIKE
from fairlearn_partial.groups.membership import Membership
from fairlearn_partial.mitigation.problem import Block, Problem
from fairlearn_partial.mitigation.task import Task
from fairlearn_partial.notions import GroupRates, Notion

MAX_RATES = 400
MAX_LIMITS = 5_000
_SELECTION_TOLERANCE = 0.002
_MIN_EFFECTIVE_ROWS = 20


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
        Those of a false positive and a false negative. None leaves them to the class weights.
    selection_rate : float or None
        The share of rows that must get the positive class.
    """

    notion: Notion
    max_gap: float | None
    min_ratio: float | None
    to_overall: tuple[float, float] | None
    costs: tuple[float, float] | None
    selection_rate: float | None

    @property
    def is_symmetric(self) -> bool:
        """Whether the goal is the same whichever of two classes is positive."""
        has_ratio = self.min_ratio is not None or (self.to_overall or (1,))[0] != 1
        return (
            self.notion.is_symmetric
            and not (has_ratio and self.notion.averages == "prediction")
            and len(set(self.costs or ())) < 2
            and self.selection_rate is None
        )

    def tightened(self, share: float) -> "Goal":
        """Return the goal that allows only a share of the distance between groups."""
        return replace(
            self,
            max_gap=None if self.max_gap is None else share * self.max_gap,
            min_ratio=None if self.min_ratio is None else 1 - share * (1 - self.min_ratio),
        )

    def comparisons(self, task: Task) -> Iterator[tuple[Mask, Floats]]:
        """Yield the rows among which groups are compared, and the table that is averaged there."""
        order, same = task.positive_last, np.eye(len(task.classes))
        predicted, counted = self.notion.comparisons(len(order))
        for e, labels in enumerate(counted[order].T):
            table = 1 - same if predicted is None else _decides(order[predicted[e]], len(order))
            for stratum in np.unique(task.strata):
                yield labels[task.y] & (task.strata == stratum), table

    def rates(self, task: Task, evidence: Evidence, decisions: Ints) -> list[list[Rates]]:
        """Estimate the true group rates in each comparison; with no known row, in both ways."""
        outcomes, plain, linear = task.y * len(task.classes) + decisions, [], []
        for rows, table in self.comparisons(task):
            values = table.take(outcomes)
            plain.append(rates := evidence.rates(values, rows, outcomes))
            if not evidence.checked:
                shares = _steady_linear_shares(evidence.proba, task.weights, rows)
                [means] = GroupRates(shares, task.weights, rows - 1, 1).means(values).clip(0, 1)
                linear.append(replace(rates, value=np.where(np.isnan(rates.value), np.nan, means)))
        return [plain, linear] if linear else [plain]

    def cost_table(self, task: Task) -> Floats:
        """Return the cost of each label and decision, scaled so that errors average 1."""
        costs = (
            task.class_weights if self.costs is None else np.take(self.costs, task.positive_last)
        )
        return (1 - np.eye(len(costs))) * (costs / costs.mean())[:, None]

    def blocks(self, task: Task, membership: Membership) -> tuple[list[Block], list[list[int]]]:
        """Return the means that the goal concerns, and the positions of each set of group rates.

        Everybody's rate comes last in each set.
        """
        if len(membership.groups) < 2:
            raise ValueError(
                f"All rows are in one group, {membership.groups[0]!r}, so there is no gap. "
                "Pass rows of two groups or more."
            )
        n_rows = len(task.y)
        everybody = GroupRates(np.ones((n_rows, 1)), task.weights, np.zeros(n_rows, int), 1)
        blocks, sets = [Block(everybody, self.cost_table(task))], []
        if self.selection_rate is not None:
            blocks.append(Block(everybody, _decides(task.positive_last[-1], 2)))
        position = len(blocks)
        for rows, table in self.comparisons(task):
            if not task.weights[rows].any():
                continue
            for shares in _readings(membership, task.weights, rows):
                if self.to_overall is not None:
                    shares = np.c_[shares, np.ones(n_rows)]
                blocks.append(Block(GroupRates(shares, task.weights, rows - 1, 1), table))
                sets.append(list(range(position, position + len(blocks[-1].filled))))
                position += len(sets[-1])
                if position > MAX_RATES or sum(len(s) ** 2 for s in sets) > MAX_LIMITS:
                    raise ValueError(
                        f"The constraint has more than {MAX_RATES} rates or {MAX_LIMITS} pairs of "
                        "rates, counting all groups, classes, control strata and ensemble members. "
                        "Merge small groups, or pass fewer of the others."
                    )
        if not sets:
            raise ValueError(
                "No row with any weight has the label that the constraint compares. Check y, "
                "pos_label and sample_weight."
            )
        return blocks, sets

    def problem(self, y: Ints, blocks: list[Block], sets: list[list[int]]) -> Problem:
        """Return the problem that holds some `blocks` within the bounds."""
        rows: list[Any] = []  # each stands for factor * means[a] - means[b] <= bound
        for groups in sets:
            if self.to_overall is not None:
                *groups, overall = groups
                pairs = [pair for k in groups for pair in permutations([k, overall])]
                rows += [(*pair, *self.to_overall) for pair in pairs]
            if self.max_gap is not None:
                rows += [(*pair, 1.0, self.max_gap) for pair in permutations(groups, 2)]
            if self.min_ratio is not None:
                rows += [(*pair, self.min_ratio, 0.0) for pair in permutations(groups, 2)]
        unit = np.eye(sets[-1][-1] + 1)
        limits = [factor * unit[a] - unit[b] for a, b, factor, _ in rows]
        bounds = [bound for *_, bound in rows]
        if self.selection_rate is not None:
            limits += [unit[1], -unit[1]]
            bounds += [sign * self.selection_rate + _SELECTION_TOLERANCE for sign in (1, -1)]
        return Problem(y, blocks, np.reshape(limits, (-1, len(unit))), np.array(bounds))


def _decides(decision: int, n_classes: int) -> Floats:
    """Return the table whose mean is the share of rows with a decision."""
    return np.eye(n_classes)[np.full(n_classes, decision)]


def _readings(membership: Membership, weights: Floats, rows: Mask) -> Iterator[Floats]:
    """Yield each set of group shares under which the bounds must hold."""
    yield from membership.members.swapaxes(0, 1)
    if membership.is_on_trust:
        # Weighting by unchecked probabilities understates a gap, and regressing overstates it.
        shares = _steady_linear_shares(membership.proba, weights, rows)
        if np.isnan(shares).any() or np.ptp(membership.proba[rows], axis=0).max() < 1e-9:
            raise ValueError(TOO_ALIKE)
        yield shares


def _steady_linear_shares(proba: Floats, weights: Floats, rows: Mask) -> Floats:
    """Return the shares of the linear estimate, but for groups in which it is mostly noise.

    Such a group is regressed against all others together. If that is noise too, and two other
    groups can be compared, it keeps its weighted estimate.
    """

    def is_noise(shares: Floats) -> Mask:
        return (weights @ shares) ** 2 < _MIN_EFFECTIVE_ROWS * (weights**2 @ shares**2)

    shares = linear_shares(proba, weights, rows - 1)
    for k in np.flatnonzero(is_noise(shares)):
        shares[:, k] = linear_shares(np.c_[proba[:, k], 1 - proba[:, k]], weights, rows - 1)[:, 0]
    noise = is_noise(shares)
    return np.where(noise, proba, shares) if (~noise).sum() >= 2 else shares
