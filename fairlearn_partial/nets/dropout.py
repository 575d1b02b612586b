"""Monte Carlo dropout, whose passes are an ensemble's members."""

from typing import Any

import torch
from torch import Tensor, nn

from fairlearn_partial.nets.inputs import map_tensors


class DropoutPasses(nn.Module):
    """Runs a network several times at once, and gives outputs of shape (n_rows, n_passes, ...).

    The network is the teacher's own copy, whose dropout layers are replaced.
    """

    def __init__(self, network: nn.Module, n_passes: int) -> None:
        super().__init__()
        self.network, self.n_passes = network, n_passes
        named = network.named_modules(remove_duplicate=False)
        layers = [(n, m) for n, m in named if isinstance(m, nn.Dropout)]
        if not layers and n_passes > 1:
            raise ValueError(
                "The network has no dropout, so all its passes would agree. Pass a dropout above "
                "0, or a module with torch.nn.Dropout layers."
            )
        for name, layer in layers:
            network.set_submodule(name, PassDropout(layer.p, n_passes))

    def forward(self, x: Any) -> Tensor:
        """Return each pass's output."""
        outputs = self.network(map_tensors(lambda part: torch.cat([part] * self.n_passes), x))
        return outputs.unflatten(0, (self.n_passes, -1)).transpose(0, 1)


class PassDropout(nn.Module):
    """Dropout with one mask for all rows of a pass. After training, the masks stay the same."""

    def __init__(self, p: float, n_passes: int) -> None:
        super().__init__()
        self.p, self.n_passes, self.seed = p, n_passes, int(torch.randint(2**31 - 1, ()))

    def forward(self, x: Tensor) -> Tensor:
        """Return x, whose first axis runs over passes and then rows, with units dropped."""
        generator = None if self.training else torch.Generator().manual_seed(self.seed)
        shape = self.n_passes, 1, *x.shape[1:]
        kept = torch.rand(shape, generator=generator, dtype=torch.float32) >= self.p
        return (x.unflatten(0, (self.n_passes, -1)) * (kept.to(x) / (1 - self.p))).flatten(0, 1)
