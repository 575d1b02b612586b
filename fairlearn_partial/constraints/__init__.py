"""Soft constraints for fairlearn's reductions."""
