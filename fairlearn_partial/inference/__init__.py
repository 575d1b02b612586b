"""Estimate the true group rates, and how far they can be trusted."""
