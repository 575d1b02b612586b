"""Import optional libraries, and the names that need torch, only once they are used."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def on_first_use(package: str, homes: dict[str, str], exports: list[str]) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, and add the names to `exports` if they can load."""
    if find_spec("skorch"):
        exports += homes

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        import_module("fairlearn_partial.nets")  # which says what to install
        return getattr(import_module(homes[name], package), name)

    return load


def import_extra(name: str) -> ModuleType:
    """Import the library of an extra that has its name, or say how to install it."""
    if not find_spec(name):
        raise ImportError(f"This needs {name}. Run: pip install 'fairlearn_partial[{name}]'")
    return import_module(name)
