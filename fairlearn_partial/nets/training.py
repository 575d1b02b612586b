"""The one training loop: a skorch net that reads whole batches, with per-row extras."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from skorch import History, NeuralNetClassifier
from skorch.callbacks import Callback, EarlyStopping, EpochTimer, PassthroughScoring, PrintLog
from skorch.utils import to_tensor
from torch import Tensor, nn

from fairlearn_partial._types import Ints
from fairlearn_partial.nets.batches import Sampler, chunks
from fairlearn_partial.nets.callbacks import AverageWeights, Divergence
from fairlearn_partial.nets.inputs import Inputs
from fairlearn_partial.nets.modules import frozen_layers, unwrap
from fairlearn_partial.nets.outputs import run


@dataclass
class Job:
    """What to train, on which rows.

    Attributes
    ----------
    module : Module
        Maps a batch of inputs to one tensor, whose first axis is the rows.
    loss : Module
        Called with that tensor, the batch's `y`, and its `extras` as keywords. Its `epoch` is kept
        at the number of epochs that are over.
    y : ndarray
        The target of every row.
    extras : dict of ndarray
        Whatever else the loss needs of every row.
    sampler : callable
        Draws an epoch's batches.
    held_out : ndarray
        The validation rows, whose loss is taken in one piece. There may be none.
    callbacks : list
        Those that the method itself needs.
    warm_up_steps : int
        Training takes at least this many steps before an epoch can count as the best.
    """

    module: nn.Module
    loss: nn.Module
    y: Ints
    extras: dict[str, Any]
    sampler: Sampler
    held_out: Ints
    callbacks: list[Callback] = field(default_factory=lambda: [AverageWeights()])
    warm_up_steps: int = 0


@dataclass
class Rows:
    """The first half of a batch: its positions, also on the device, and in training its inputs."""

    positions: Ints
    index: Tensor
    inputs: Any = None

    def __len__(self) -> int:
        return len(self.positions)


@dataclass
class Epochs:
    """Batches that are drawn anew for each pass. skorch takes them as dataset and as loader."""

    draw: Callable[[], Iterator[tuple[Rows, Tensor]]]
    n_rows: int

    def __iter__(self) -> Iterator[tuple[Rows, Tensor]]:
        return self.draw()

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, row: Any) -> Any:
        raise ValueError(
            "A callback asked for single rows, and only batches are served. Leave use_caching on "
            "in scoring callbacks."
        )


class Trainer(NeuralNetClassifier):
    """A skorch net that trains one `Job`.

    skorch's own loader fetches and stacks rows one by one, which takes longer than a small
    network's step. Here a batch is one slice of each array.
    """

    def __init__(self, job: Job, inputs: Inputs, rng: np.random.Generator, **settings: Any) -> None:
        module, self.output = unwrap(job.module)
        super().__init__(
            module,
            criterion=object,  # the loss stays in the job: accelerate refuses one without weights
            predict_nonlinearity=nn.Softmax(dim=-1).forward,
            **settings,
        )
        self.job, self.inputs, self.rng = job, inputs, rng
        self._y = torch.tensor(job.y, device=inputs.device)
        self._extras = {
            name: torch.tensor(values, dtype=torch.float32, device=inputs.device)
            for name, values in job.extras.items()
        }
        self._frozen: set[nn.Module] = set()
        job.loss.to(inputs.device)

    def get_default_callbacks(self) -> list[Any]:
        """Return the callbacks that run before the user's."""
        return [
            ("epoch_timer", EpochTimer()),
            ("train_loss", PassthroughScoring("train_loss", on_train=True)),
            ("valid_loss", PassthroughScoring("valid_loss")),
            ("divergence", Divergence()),
            ("print_log", PrintLog()),
            *self.job.callbacks,
        ]

    def initialize_callbacks(self) -> Any:
        """Refuse a parameter for a callback that is not there, which skorch would ignore."""
        super().initialize_callbacks()
        names = [name for name, _ in self.callbacks_]
        for key, value in self.get_params_for("callbacks").items():
            if key.partition("__")[0] not in names and (value is not None or "__" in key):
                raise ValueError(f"callbacks__{key} names no callback. Their names are {names}.")
        return self

    def get_split_datasets(self, X: Any, y: Any = None) -> tuple[Epochs, Epochs | None]:
        """Return the training batches, and the validation rows as a single batch."""
        held_out = self.job.held_out
        train = Epochs(self._training_batches, len(self._y) - len(held_out))
        valid = Epochs(lambda: iter([self._batch(held_out)]), len(held_out))
        return train, valid if len(held_out) else None

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        """Return our batches as they are, and skorch's loader for a callback's own data."""
        return dataset if isinstance(dataset, Epochs) else super().get_iterator(dataset, training)

    def on_epoch_begin(self, net: Any, **kwargs: Any) -> None:
        """Tell the loss how many epochs are over."""
        super().on_epoch_begin(net, **kwargs)
        self.job.loss.epoch = len(self.history) - 1  # type: ignore[assignment]

    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        """Return the module's output for a batch; the validation rows go through in chunks."""
        if not isinstance(x, Rows):
            return run(self.module_, to_tensor(x, self._y.device), self.output)
        if x.inputs is not None:
            for layer in self._frozen:  # skorch has just put the whole module in training mode
                layer.training = False
            return self._output(x.inputs, len(x))
        parts = chunks(x.positions, self.batch_size)
        loaded = zip(self.inputs.load(map(self._share, parts)), parts, strict=True)
        return torch.cat([self._output(inputs, len(part)) for inputs, part in loaded])

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Any:
        """Return the job's loss."""
        self.job.loss.training = training
        extras = {name: values.index_select(0, X.index) for name, values in self._extras.items()}
        return self.job.loss(y_pred, y_true, **extras)

    def resume(self, history: History, optimizer_state: dict[str, Any] | None) -> None:
        """Go on from an earlier fit's epochs, and from its optimizer's state if that is at hand."""
        self.history = History(history)
        if optimizer_state is not None:
            self.optimizer_.load_state_dict(copy.deepcopy(optimizer_state))
        for group in self.optimizer_.param_groups:  # which a schedule that goes on asks for
            group.setdefault("initial_lr", group["lr"])

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, **fit_params: Any) -> Any:
        """Train. Early stopping raises KeyboardInterrupt too, and only that one is swallowed."""
        self.notify("on_train_begin", X=X, y=y)
        try:
            self.fit_loop(X, y)
        except KeyboardInterrupt:
            stoppers = [c for _, c in self.callbacks_ if isinstance(c, EarlyStopping)]
            if not any(stopper.misses_ >= stopper.patience for stopper in stoppers):
                raise
        finally:
            del self.inputs  # A skorch net refers to itself, and would keep the workers alive.
        self.notify("on_train_end", X=X, y=y)
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave the rows out of checkpoints."""
        rows = "job", "inputs", "_y", "_extras", "_frozen"
        return super().__getstate__() | dict.fromkeys(rows)

    def _training_batches(self) -> Iterator[tuple[Rows, Tensor]]:
        self._frozen = frozen_layers(self.module_)  # A callback may have changed them.
        batches = self.job.sampler(self.rng)
        return map(self._batch, batches, self.inputs.load(map(self._share, batches)), strict=False)

    def _batch(self, rows: Ints, inputs: Any = None) -> tuple[Rows, Tensor]:
        index = torch.from_numpy(rows).to(self._y.device)
        return Rows(rows, index, inputs), self._y.index_select(0, index)

    def _output(self, inputs: Any, n_rows: int) -> Tensor:
        return self._whole(run(self.module_, inputs, self.output), n_rows)

    def _share(self, rows: Ints) -> Ints:
        """Return the rows of a batch that this process reads."""
        return rows

    def _whole(self, output: Tensor, n_rows: int) -> Tensor:
        """Return the output for the whole batch, given that for this process's share."""
        return output
