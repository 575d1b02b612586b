"""The default networks, and the adapter that gives any module the right outputs."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from fairlearn_partial.nets.loss import class_logits


def mlp(n_inputs: int, hidden: Sequence[int], n_outputs: int, dropout: float = 0) -> nn.Sequential:
    """Return a multilayer perceptron with ReLU units."""
    sizes = [n_inputs, *hidden]
    layers: list[nn.Module] = [nn.Flatten()]
    for n_in, n_out in pairwise(sizes):
        layers += [nn.Linear(n_in, n_out), nn.ReLU(inplace=True)]
        layers += [nn.Dropout(dropout)] if dropout else []
    return nn.Sequential(*layers, nn.Linear(sizes[-1], n_outputs))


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
        self.first = nn.Linear(n_inputs, n_members * sizes[0])
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for n_in, n_out in pairwise(sizes):
            bound = n_in**-0.5  # as in nn.Linear
            self.weights.append(torch.empty(n_members, n_in, n_out).uniform_(-bound, bound))
            self.biases.append(torch.empty(n_members, 1, n_out).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        """Return every member's outputs."""
        x = self.first(x.flatten(1)).unflatten(1, (self.n_members, -1)).transpose(0, 1)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            x = torch.baddbmm(bias, x.relu(), weight)
        return x.transpose(0, 1)


class SideBySide(nn.ModuleList):
    """Any modules as one, with the output of `BatchedMLP`."""

    def forward(self, x: Tensor) -> Tensor:
        """Return every member's outputs."""
        return torch.stack([member(x) for member in self], dim=1)


class Adapted(nn.Module):
    """The user's module, made to give `n_outputs` logits.

    A final softmax or sigmoid layer is dropped. A final linear layer of another size is replaced,
    and a module that ends in features gets one.

    Parameters
    ----------
    module : Module
        It is changed in place.
    sample : Tensor
        A batch of inputs.
    n_outputs : int
        The number of logits.
    new_head : bool
        Replaces the final linear layer even if its size is right.
    """

    def __init__(
        self, module: nn.Module, sample: Tensor, n_outputs: int, *, new_head: bool
    ) -> None:
        super().__init__()
        self.body = nn.Sequential(module).to(sample.device, torch.float32)
        self.head: nn.Module = nn.Identity()

        last, output = self._probe(sample)
        if isinstance(self.body.get_submodule(last), nn.Softmax | nn.LogSoftmax | nn.Sigmoid):
            self.body.set_submodule(last, nn.Identity())
            last, output = self._probe(sample)
        layer, width = self.body.get_submodule(last), output.shape[1]
        if _ends_in_probabilities(output):
            raise ValueError(
                "module returns probabilities. Leave out its sigmoid or softmax: return logits."
            )
        if new_head or max(width, 2) != n_outputs:
            if isinstance(layer, nn.Linear) and layer.out_features == width:
                self.body.set_submodule(last, nn.Linear(layer.in_features, n_outputs))
            else:
                self.head = nn.Linear(width, n_outputs)

    def forward(self, x: Tensor) -> Tensor:
        """Return the logits."""
        return class_logits(self.head(_main_output(self.body(x))))

    def _probe(self, sample: Tensor) -> tuple[str, Tensor]:
        """Return the name of the innermost layer that makes the output, and that output."""
        made: list[tuple[str, Tensor, int]] = []

        def record(name: str, layer: nn.Module, arguments: Any, out: Any) -> None:
            if torch.is_tensor(out):
                made.append((name, out, out._version))

        hooks = [m.register_forward_hook(partial(record, n)) for n, m in self.body.named_modules()]
        output = _main_output(self.body.eval()(sample))
        for hook in hooks:
            hook.remove()
        # A view of a layer's output still counts as it, unless it was since changed in place.
        wanted = output.data_ptr(), output._version
        makers = (name for name, out, version in made if (out.data_ptr(), version) == wanted)
        return next(makers, ""), output


def _ends_in_probabilities(output: Tensor) -> bool:
    """Return whether the last operation, reshaping aside, was a sigmoid or a softmax."""
    step = output.grad_fn
    while step is not None and step.name().startswith(("View", "Squeeze", "Unsqueeze", "Reshape")):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith(("Sigmoid", "Softmax"))


def _main_output(output: Any) -> Tensor:
    """Return a module's tensor, or the first of several as skorch does, as a matrix."""
    tensor = output if torch.is_tensor(output) else output[0]
    return tensor.reshape(len(tensor), -1)
