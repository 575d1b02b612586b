"""Evidence about groups from surnames, first names and ZIP codes."""

from fairlearn_partial.names.evidence import bisg, likelihood

__all__ = ["bisg", "likelihood"]
