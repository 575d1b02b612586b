"""Train as a FairClassifier's parameters say."""

from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from fairlearn_partial._parameters import make_rng
from fairlearn_partial.groups.membership import estimate_membership
from fairlearn_partial.inference.proxy import is_attenuated
from fairlearn_partial.mitigation.assessment import Assessor
from fairlearn_partial.mitigation.goal import Goal
from fairlearn_partial.mitigation.learner import Learner
from fairlearn_partial.mitigation.settings import read_folds
from fairlearn_partial.mitigation.solver import Answer, Solver
from fairlearn_partial.mitigation.task import Task

# A refit is asked to favour one group, and overfitting then overstates how far it does.
_TOLERATED_OPTIMISM = {"reduction": 0.2, "postprocess": 0.35}


def train(
    model: Any, task: Task, goal: Goal, held_out: float, level: float
) -> tuple[Assessor, Answer]:
    """Return the best answer, and the rows to measure it on.

    A share of the rows may be `held_out` for that. Neither their labels nor their groups then
    steer anything. `level` is that of the intervals.
    """
    rng, n_folds = make_rng(model.random_state), read_folds(model)
    with tqdm(desc="Learner", unit=" fits", disable=not model.verbose) as progress:
        goal.check_size(task)
        (membership, estimator), test = task.estimate_groups(), task
        if held_out:
            rows, test_rows = task.split(held_out, rng)
            task, test, estimator = task.take(rows), task.take(test_rows), estimator.take(test_rows)
            membership = estimate_membership(
                task.group_model, replace(task.groups), ensemble=task.ensemble
            )
        blocks = goal.blocks(task, membership)
        learner = Learner.of(
            model.estimator,
            task,
            rng,
            n_folds=n_folds,
            optimism=_TOLERATED_OPTIMISM[model.method],
            n_jobs=model.n_jobs,
            progress=progress,
        )
        is_attenuated(membership, learner.X, task.y)  # for its warning
        solver = Solver(learner, task, membership.proba, goal, *blocks)
        task.group_columns.refuse_if_read(solver.score_new_rows)
        answer = solver.reduce() if model.method == "reduction" else solver.postprocess()
    return Assessor(solver, test, estimator, membership.quality, bool(held_out), level), answer
