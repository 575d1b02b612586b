"""The default networks, and the wrappers around a user's module, which change no layer of it."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fairlearn_partial.nets.loss import class_logits
from fairlearn_partial.nets.outputs import call, run, settle_output


def linear(n_inputs: int, n_outputs: int) -> nn.Linear:
    """Return a linear layer in float32, whatever torch's default is."""
    return nn.Linear(n_inputs, n_outputs, dtype=torch.float32)


def mlp(n_inputs: int, hidden: Sequence[int], n_outputs: int, dropout: float = 0) -> nn.Sequential:
    """Return a multilayer perceptron with ReLU units."""
    sizes = [n_inputs, *hidden]
    layers: list[nn.Module] = [nn.Flatten()]
    for n_in, n_out in pairwise(sizes):
        layers += [linear(n_in, n_out), nn.ReLU(inplace=True)]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers, linear(sizes[-1], n_outputs))


class BatchedMLP(nn.Module):
    """Independent perceptrons that run as one matrix product per layer.

    The output has shape (n_rows, n_members, n_outputs).
    """

    def __init__(
        self, n_inputs: int, hidden: Sequence[int], n_outputs: int, n_members: int
    ) -> None:
        super().__init__()
        sizes = [*hidden, n_outputs]
        self.n_members = n_members
        self.first = linear(n_inputs, n_members * sizes[0])
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for n_in, n_out in pairwise(sizes):
            bound = n_in**-0.5  # as in nn.Linear
            for parameters, n_rows in (self.weights, n_in), (self.biases, 1):
                empty = torch.empty(n_members, n_rows, n_out, dtype=torch.float32)
                parameters.append(empty.uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        """Return every member's outputs."""
        x = self.first(x.flatten(1)).unflatten(1, (self.n_members, -1)).transpose(0, 1)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = torch.baddbmm(bias, x.relu(), weight)
        return x.transpose(0, 1)


class SideBySide(nn.ModuleList):
    """Any modules as one, with the output of `BatchedMLP`."""

    def forward(self, x: Any) -> Tensor:
        """Return every member's outputs."""
        return torch.stack([member(x) for member in self], dim=1)


class Adapted(nn.Module):
    """The user's module as `body`, with whatever turns its output into logits."""

    def __init__(self, body: nn.Module, output: str, head: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.output, self.head = body, output, head

    def forward(self, x: Any) -> Tensor:
        """Return the logits."""
        logits = run(self.body, x, self.output)
        return logits if self.head is None else class_logits(self.head(logits))


class Trunk(nn.Module):
    """Gives what a module's last linear layer reads, so that the module can learn another target.

    A module that ends in features gives those.
    """

    def __init__(self, module: nn.Module, sample: Any) -> None:
        super().__init__()
        self.module, width = module, call(module.eval(), sample).shape[1]
        layers = [(n, m) for n, m in module.named_modules() if isinstance(m, nn.Linear)]
        self.last = layers[-1][0] if layers and layers[-1][1].out_features == width else None

    def forward(self, x: Any = None, /, **named: Any) -> Tensor:
        """Return the features."""
        if self.last is None:
            return call(self.module, named or x)
        read: list[Tensor] = []
        layer = self.module.get_submodule(self.last)
        with layer.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0])):
            output = call(self.module, named or x)
        return read[-1] if read else output


def adapt(module: nn.Module, sample: Any, n_outputs: int, stated: str) -> Adapted:
    """Return the user's module, read as the parameter `module_output` says."""
    values = call(module.eval(), sample)
    output = settle_output(values, n_outputs, stated)
    head = linear(values.shape[1], n_outputs) if output == "features" else None
    return Adapted(module, output, head)


def new_module(module: Any, arguments: dict[str, Any]) -> nn.Module:
    """Return a copy of the user's module. As in skorch, arguments for it build a new one."""
    if not isinstance(module, nn.Module):
        return module(**arguments)
    return type(module)(**arguments) if arguments else copy.deepcopy(module)


def new_trunk(make: Callable[[], nn.Module], sample: Any, device: torch.device) -> Trunk:
    """Return the `Trunk` of a new module."""
    return Trunk(make().to(device), sample)


def unwrap(module: nn.Module) -> tuple[nn.Module, str | None]:
    """Return the arguments of `run`: the user's own module, unless a layer comes after it."""
    if isinstance(module, Adapted) and module.head is None:
        return module.body, module.output
    return module, None


def frozen_layers(module: nn.Module) -> set[nn.Module]:
    """Return the layers of each part whose parameters are all frozen."""
    if any(parameter.requires_grad for parameter in module.parameters()):
        return set().union(*map(frozen_layers, module.children()))
    return set(module.modules()) if next(module.parameters(), None) is not None else set()
