"""The skorch callbacks that every network uses."""

import math
from typing import Any

from skorch.callbacks import Callback, EarlyStopping
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class Divergence(Callback):
    """Raise when the loss is no longer a number, or stays far above where it began."""

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        """Check one batch."""
        value = net.history[-1]["batches"][-1]["train_loss" if training else "valid_loss"]
        if not math.isfinite(value):
            self._fail(net, value)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Check the epoch's mean."""
        first = net.history[0]["batches"][0]["train_loss"]
        for name in ("train_loss", "valid_loss"):
            if (value := net.history[-1].get(name, 0)) > 100 * max(abs(first), 1):
                self._fail(net, value)

    def on_train_end(self, net: Any, **kwargs: Any) -> None:
        """Check the last step, whose weights no loss has seen."""
        if any(weights.isnan().any() for weights in net.module_.parameters()):
            self._fail(net, math.nan)

    def _fail(self, net: Any, value: float) -> None:
        raise ValueError(
            f"The loss diverged: it reached {value:.3g} in epoch {len(net.history)}. Lower "
            f"learning_rate, which is {net.lr:g}, or scale X and check it for missing values."
        )


class AverageWeights(Callback):
    """Outside the training steps, give the module the moving average of its weights.

    A penalty on an absolute gap keeps the last weights swinging around a gap of zero. Their
    average is fairer, and more accurate.
    """

    rate = 0.02

    def on_train_begin(self, net: Any, **kwargs: Any) -> None:
        """Start the average."""
        self._live = float_state(net.module_)
        self._other = [tensor.clone() for tensor in self._live]
        self._n_steps, self._swapped = 0, False

    def on_batch_begin(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        """Train the last weights, and validate the average."""
        self._use_average(not training)

    def on_batch_end(self, net: Any, training: bool = False, **kwargs: Any) -> None:
        """Update the average."""
        if training:
            self._n_steps += 1
            move_average(self._other, self._live, self.rate, self._n_steps)

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Show the average to the other callbacks."""
        self._use_average(True)

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def _use_average(self, wanted: bool) -> None:
        if wanted != self._swapped:
            for live, other in zip(self._live, self._other, strict=True):
                kept = live.clone()
                live.copy_(other)
                other.copy_(kept)
            self._swapped = wanted


class Stop(EarlyStopping):
    """Early stopping that keeps the best epoch, and ignores those within the first steps."""

    def __init__(self, monitor: str, patience: int, warm_up_steps: int) -> None:
        super().__init__(monitor, patience, load_best=True)
        self.warm_up_steps = warm_up_steps

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        """Judge the epoch, once the warm-up is over."""
        if len(net.history) * net.history[-1]["train_batch_count"] >= self.warm_up_steps:
            super().on_epoch_end(net, **kwargs)


def float_state(module: nn.Module) -> list[Tensor]:
    """Return the weights and running statistics of a module, outside autograd."""
    return [t.detach() for t in (*module.parameters(), *module.buffers()) if t.is_floating_point()]


def move_average(average: list[Tensor], live: list[Tensor], rate: float, step: int) -> None:
    """Move an average of weights towards the live ones, faster in the first steps."""
    get_ema_multi_avg_fn(1 - max(rate, 4 / (step + 3)))(average, live, step)
