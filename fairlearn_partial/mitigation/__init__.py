"""FairClassifier, its solvers, and the frontier."""

from fairlearn_partial.mitigation.certification import CertificationError
from fairlearn_partial.mitigation.classifier import FairClassifier
from fairlearn_partial.mitigation.frontier import Frontier, fairness_frontier

__all__ = ["CertificationError", "FairClassifier", "Frontier", "fairness_frontier"]
