"""Estimates, intervals, bounds, annotation plans and the report."""

from fairlearn_partial.auditing.auditor import audit
from fairlearn_partial.auditing.change import Change
from fairlearn_partial.auditing.comparison import ModelComparison, compare_models
from fairlearn_partial.auditing.plan import AnnotationPlan, plan_annotation
from fairlearn_partial.auditing.report import AuditReport
from fairlearn_partial.auditing.scorers import make_gap_scorer
from fairlearn_partial.auditing.sensitivity import Sensitivity
from fairlearn_partial.inference.intervals import Estimate

__all__ = [
    "AnnotationPlan",
    "AuditReport",
    "Change",
    "Estimate",
    "ModelComparison",
    "Sensitivity",
    "audit",
    "compare_models",
    "make_gap_scorer",
    "plan_annotation",
]
