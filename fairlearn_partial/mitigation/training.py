"""Train as a FairClassifier's parameters say."""

from typing import Any

from tqdm.auto import tqdm

from fairlearn_partial._inputs import make_rng
from fairlearn_partial.auditing.evidence import Evidence
from fairlearn_partial.constraints.attenuation import compare_sources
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
        membership = task.membership(measuring=True)
        evidence, test = Evidence.of(membership, task.weights), task
        if held_out:
            rows, test_rows = task.split(membership.known, held_out, rng)
            task, test, evidence = task.take(rows), task.take(test_rows), evidence.take(test_rows)
            membership = task.membership()
        blocks = goal.blocks(task, membership)  # refuses too many groups before any fit
        learner = Learner.of(
            model.estimator,
            task,
            rng,
            n_folds=n_folds,
            optimism=_TOLERATED_OPTIMISM[model.method],
            n_jobs=model.n_jobs,
            progress=progress,
        )
        if membership.is_on_trust:
            compare_sources(membership.proba, learner.X, task.y)
        solver = Solver(learner, task, membership.proba, goal, *blocks)
        answer = solver.reduce() if model.method == "reduction" else solver.postprocess()
    return Assessor(solver, test, evidence, membership.quality, bool(held_out), level), answer
