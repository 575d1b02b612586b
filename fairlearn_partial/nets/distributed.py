"""Training in several processes, through accelerate."""

from typing import Any

import numpy as np
import torch
from skorch.hf import AccelerateMixin
from torch import Tensor

from fairlearn_partial._types import Ints
from fairlearn_partial.nets.training import Trainer


class DistributedTrainer(AccelerateMixin, Trainer):
    """Each process runs the module on its share of a batch, and takes the loss of the whole.

    A gap is not the mean of the shares' gaps, so the outputs are gathered before the loss. All
    processes draw the same batches.
    """

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, accelerator=_accelerator(), **settings)

    def _share(self, rows: Ints) -> Ints:
        n_shares = self.accelerator.num_processes
        padded = np.resize(rows, (n_shares, -(-len(rows) // n_shares)))
        return padded[self.accelerator.process_index]

    def _whole(self, output: Tensor, n_rows: int) -> Tensor:
        n_shares = self.accelerator.num_processes
        shares = list(self.accelerator.gather(output.detach().contiguous()).chunk(n_shares))
        # The processes' gradients are averaged, and each holds only its own rows' part.
        shares[self.accelerator.process_index] = output.detach() + n_shares * (
            output - output.detach()
        )
        return torch.cat(shares)[:n_rows]


def join_processes(rng: np.random.Generator) -> tuple[torch.device, np.random.Generator]:
    """Return this process's device, and the first process's generator."""
    from accelerate.utils import broadcast_object_list

    return _accelerator().device, broadcast_object_list([rng])[0]


def _accelerator() -> Any:
    """Return an accelerator with the settings of ``accelerate launch``."""
    from accelerate import Accelerator, DistributedDataParallelKwargs

    unused = DistributedDataParallelKwargs(find_unused_parameters=True)
    return Accelerator(cpu=not torch.accelerator.is_available(), kwargs_handlers=[unused])
