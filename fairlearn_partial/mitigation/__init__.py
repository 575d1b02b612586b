"""FairClassifier, its solvers, and the frontier."""

from fairlearn_partial.mitigation.classifier import FairClassifier
from fairlearn_partial.mitigation.frontier import Frontier, fairness_frontier

__all__ = ["FairClassifier", "Frontier", "fairness_frontier"]
