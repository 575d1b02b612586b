import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch import nn

import fairlearn_partial as fp
from fairlearn_partial.nets.teacher import ConsistencyLoss


def test_it_learns_the_groups_and_its_passes_differ_but_not_between_calls(data):
    teacher = fp.MeanTeacherClassifier().fit(data.X, data.recorded)
    best = (data.group_proba.idxmax(axis=1) == data.sensitive_features).mean()
    assert teacher.score(data.X, data.sensitive_features) > best - 0.06
    members = teacher.predict_member_proba(data.X)
    assert members.std(axis=1).mean() > 0.02
    np.testing.assert_allclose(teacher.predict_member_proba(data.X[::-7]), members[::-7], atol=1e-6)


def test_unknown_rows_act_through_the_consistency_loss_alone(data):
    known = data.recorded.notna().to_numpy()
    swapped = data.X.copy()
    swapped[~known] = data.X[~known][::-1]

    def proba(X, weight):
        teacher = fp.MeanTeacherClassifier(consistency_weight=weight, threshold=1, max_epochs=3)
        return teacher.fit(X, data.recorded).predict_proba(data.X)

    np.testing.assert_allclose(proba(swapped, 0), proba(data.X, 0), atol=1e-5)
    assert not np.allclose(proba(swapped, 5), proba(data.X, 5), atol=1e-4)


def test_the_teacher_is_the_slow_average_of_the_student(data):
    steps = []

    class Record(Callback):
        def on_batch_end(self, net, **kwargs):
            pair = net.module_.teacher, net.module_.student
            steps.append([next(part.parameters()).detach().clone() for part in pair])

    fp.MeanTeacherClassifier(teacher_decay=0.9, max_epochs=12, callbacks=[Record()]).fit(
        data.X, data.recorded
    )
    (before, _), (after, student) = steps[-2:]
    torch.testing.assert_close(after, 0.9 * before + 0.1 * student)


@pytest.mark.parametrize(("remaining", "n_confident"), [(0, 1), (1, 2)])
def test_the_loss_follows_its_ramps(remaining, n_confident):
    log_odds = torch.tensor([[3.0, 4.0, 4.0], [2.0, 0.0, 0.5]])  # the student, then two passes
    loss = ConsistencyLoss(0.1, 0.29, n_epochs=10**6)
    loss.epoch = (1 - remaining) * 10**6
    value = loss(torch.stack([0 * log_odds, log_odds], dim=2), torch.tensor([1, -1]))
    consistency = 0.1 * np.exp(-5 * remaining) * np.mean([1, 4][:n_confident])
    assert value.item() == pytest.approx(np.log1p(np.exp(-3)) + consistency, rel=1e-4)


def test_a_module_needs_dropout(data):
    with pytest.raises(ValueError, match="no dropout"):
        fp.MeanTeacherClassifier(module=nn.LazyLinear(2)).fit(data.X, data.recorded)
    module = nn.Sequential(nn.Dropout(0.2), nn.LazyLinear(2))
    teacher = fp.MeanTeacherClassifier(module=module, max_epochs=2).fit(data.X, data.recorded)
    assert teacher.predict_member_proba(data.X).std(axis=1).mean() > 0.005
