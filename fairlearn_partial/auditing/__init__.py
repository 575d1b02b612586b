"""Estimates, intervals, bounds, annotation plans and the report."""
