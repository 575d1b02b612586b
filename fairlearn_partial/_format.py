"""Record the format of a saved object, and check it on loading."""

from importlib import import_module
from typing import Any

FORMAT_VERSION = 2


class Versioned:
    """Saves `FORMAT_VERSION` with an object. A file without one has format 1."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**state, "format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("format_version", 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"fairlearn_partial reads up to format {FORMAT_VERSION}. Install a later one."
            )
        if version < FORMAT_VERSION:  # by name, since the migration knows every part
            state = import_module("fairlearn_partial._migration").upgrade(self, state)
        getattr(super(), "__setstate__", vars(self).update)(state)
