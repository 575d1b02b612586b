"""Where a network runs, and how it is seeded there."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import torch

_GENERATORS = RLock()


def present_device(name: Any) -> torch.device | None:
    """Return the device that the `device` parameter names, or None if this machine lacks it."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name in ("auto", "accelerate"):
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device is {name!r}. Pass 'auto', 'accelerate', or a torch device such as 'cuda:0'."
        ) from error
    is_there = accelerator and accelerator.type == device.type
    if device.type == "cpu" or (
        is_there and (device.index or 0) < torch.accelerator.device_count()
    ):
        return device
    return None


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and the device, and restore them afterwards.

    All threads share those generators, so fits in one process take turns.
    """
    on_cpu = device.type == "cpu"
    with _GENERATORS, torch.random.fork_rng([] if on_cpu else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
