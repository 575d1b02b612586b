"""FairClassifier, its solvers and the frontier."""
