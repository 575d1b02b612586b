"""Call a user's module, and read what it gives."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from fairlearn_partial.nets.loss import class_logits

OUTPUTS = "auto", "logits", "probabilities", "features"

_REARRANGING = (
    *("View", "UnsafeView", "Reshape", "Squeeze", "Unsqueeze"),
    *("Select", "Slice", "Clone", "Clamp", "ToCopy"),
)
_SQUASHING = "Sigmoid", "Softmax"
_CLASSIFYING = "Addmm", "Mm", "Softmax", "LogSoftmax"


def settle_output(values: Tensor, n_outputs: int, stated: str) -> str:
    """Return how a module that gave these values is to be read, or refuse it."""
    width, last = values.shape[1], _last_operation(values)
    fits, may_be_features = max(width, 2) == n_outputs, not last.startswith(_CLASSIFYING)
    if stated == "features" or (stated == "auto" and may_be_features and not fits):
        return "features"
    if not fits:
        raise ValueError(
            f"module gives {width} value(s) for each row, but {n_outputs} classes are to be told "
            f"apart. End it in a layer of {n_outputs} outputs, or pass module_output='features' to "
            "have such a layer trained after it."
        )
    if not values.requires_grad:
        raise ValueError("module has no trainable parameter. Leave its last layer unfrozen.")
    is_share = bool(((values >= 0) & (values <= 1)).all())
    if stated == "probabilities" and not is_share:
        raise ValueError(
            f"module_output is 'probabilities', but module gives values from {values.min():.3g} "
            f"to {values.max():.3g}. Pass 'logits'."
        )
    if stated != "auto":
        return stated
    sums_to_one = width > 1 and is_share and bool((values.sum(dim=1) - 1).abs().max() < 1e-5)
    return "probabilities" if sums_to_one or last.startswith(_SQUASHING) else "logits"


def run(module: nn.Module, x: Any, output: str | None) -> Tensor:
    """Return a module's logits or features. `output` is None for a module of this library."""
    if output is None:
        return module(x)
    values = call(module, x)
    if output == "probabilities":
        # A probability that has been rounded to 0 or 1 must not give an infinite loss.
        values = values.double()
        values = values.logit(1e-12) if values.shape[1] == 1 else values.clamp(min=1e-30).log()
    return values.float() if output == "features" else class_logits(values.float())


def call(module: nn.Module, x: Any) -> Tensor:
    """Return a module's tensor as a matrix. Of several, it is "logits", or else the first."""
    output = module(**x) if isinstance(x, Mapping) else module(x)
    if isinstance(output, Mapping):
        output = output.get("logits", next(iter(output.values())))
    tensor = output[0] if isinstance(output, tuple | list) else output
    if not torch.is_tensor(tensor) or not tensor.ndim:
        raise ValueError(f"module returns {output!r}. Return a tensor with an entry for each row.")
    return tensor.reshape(len(tensor), -1)


def _last_operation(output: Tensor) -> str:
    """Return the name of what computed the values, or "" if no parameter took part."""
    step = output.grad_fn
    while step is not None and step.name().startswith(_REARRANGING):
        step = step.next_functions[0][0]
    return "" if step is None else step.name()
