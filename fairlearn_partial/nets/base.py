"""What makes a skorch net a well-behaved scikit-learn estimator."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted
from torch import Tensor, nn

from fairlearn_partial._encoding import FeatureEncoder
from fairlearn_partial._fitting import check_features
from fairlearn_partial._format import Versioned
from fairlearn_partial._parameters import check_count, check_number, draw_seed, make_rng
from fairlearn_partial._tables import is_documents
from fairlearn_partial._types import Floats, Seed
from fairlearn_partial.nets.batches import chunks
from fairlearn_partial.nets.callbacks import Progress, Stop
from fairlearn_partial.nets.devices import present_device, seeded
from fairlearn_partial.nets.distributed import DistributedTrainer, join_processes
from fairlearn_partial.nets.inputs import Inputs, is_dataset
from fairlearn_partial.nets.modules import Adapted, mlp
from fairlearn_partial.nets.training import Job, Trainer

_MAX_DENSE_CELLS = 2**26
_MAX_DENSE_WIDTH = 2000


@dataclass(kw_only=True, repr=False, eq=False)
class Net(Versioned, BaseEstimator):
    """Reads X, trains a `Job`, and runs the trained module.

    The parameters are documented in `SoftFairNetClassifier`. The fitted state is the module, the
    encoder and the history. The skorch net, whose callbacks may hold rows, is not kept.
    """

    hidden_layer_sizes: Sequence[int] | int = (512, 64)
    module: Any = None
    max_epochs: int = 100
    batch_size: int | str = "auto"
    learning_rate: float = 0.002
    weight_decay: float = 1e-4
    patience: int | None = 5
    callbacks: list[Any] | None = None
    device: Any = "auto"
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Seed = 0

    def _start(self, X: Any) -> tuple[Any, Inputs, np.random.Generator]:
        """Check the parameters, and return X, the training inputs and this fit's generator."""
        for size in self._hidden:
            check_count(size, "an entry of hidden_layer_sizes")
        check_count(self.max_epochs, "max_epochs")
        check_number(self.learning_rate, "learning_rate")
        check_number(self.weight_decay, "weight_decay")
        if self.batch_size != "auto":
            check_count(self.batch_size, "batch_size")
        if self.patience is not None:
            check_count(self.patience, "patience")
        if not (self.module is None or callable(self.module)):
            raise ValueError(f"module is {self.module!r}. Pass a torch module, or its class.")

        device, rng = present_device(self.device), make_rng(self.random_state)
        if device is None:
            raise ValueError(f"device is {self.device!r}, which this machine lacks. Pass 'auto'.")
        if self.device == "accelerate":
            device, rng = join_processes(rng)
        with seeded(0, device):  # a module's class may be called
            module = self.module() if _is_factory(self.module) else self.module
        layers = [] if module is None else module.modules()
        self.takes_ids_ = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in layers)
        X = self._check(X, reset=True)
        return X, self._inputs(X, device, reset=True), rng

    def _check(self, X: Any, *, reset: bool) -> Any:
        X = X.detach().cpu().numpy() if torch.is_tensor(X) else X
        if is_documents(X):
            raise ValueError(
                "X is a column of text. Turn it into numbers first, as a vectorizer does."
            )
        return X if is_dataset(X) else check_features(self, X, reset=reset)

    def _inputs(self, X: Any, device: torch.device, *, reset: bool) -> Inputs:
        """Encode a table for the default network; a module gets it as it is."""
        if self.module is not None and not is_dataset(X):
            X = check_array(X, accept_sparse="csr", allow_nd=True, input_name="X")
        if reset:
            is_table = self.module is None and not is_dataset(X) and len(X.shape) == 2
            self.encoder_ = FeatureEncoder() if is_table else None
        stays_sparse = self.module is None and sparse.issparse(X)
        if self.encoder_ is not None:
            X = self.encoder_.fit_transform(X) if reset else self.encoder_.transform(X)
            X = X.astype(np.float32, copy=False)
            # Categories come out sparse. Unless they are many, dense batches of them are faster.
            stays_sparse |= X.shape[1] > _MAX_DENSE_WIDTH
            if sparse.issparse(X) and not stays_sparse and np.prod(X.shape) <= _MAX_DENSE_CELLS:
                X = X.toarray()
        return Inputs(
            X,
            device,
            stays_sparse=stays_sparse,
            takes_ids=self.takes_ids_,
            n_workers=0 if self.n_jobs is None else effective_n_jobs(self.n_jobs),
        )

    @property
    def _hidden(self) -> list[int]:
        return np.atleast_1d(self.hidden_layer_sizes).tolist()

    def _network(
        self, inputs: Inputs, n_outputs: int, *, new_head: bool = False, dropout: float = 0
    ) -> nn.Module:
        """Return a new perceptron, or a copy of the user's module."""
        if self.module is None:
            return mlp(inputs.width, self._hidden, n_outputs, dropout)
        module = self.module() if _is_factory(self.module) else copy.deepcopy(self.module)
        return Adapted(module, inputs.sample(), n_outputs, new_head=new_head)

    def _batch_size(self, inputs: Inputs, n_rows: int, least: int = 0) -> int:
        if self.batch_size != "auto":
            return int(self.batch_size)
        return min(max(n_rows // 30, 64, least), 1000 if inputs.is_table else 128)

    def _train(
        self,
        make_job: Callable[[], Job],
        inputs: Inputs,
        rng: np.random.Generator,
        n_members: int = 1,
    ) -> None:
        """Make the job and train it, both under this fit's seed.

        Where the loss is a mean over members, the L2 penalty is one too.
        """
        seed = draw_seed(rng)
        with seeded(seed, inputs.device), torch.enable_grad():
            job = make_job()
            callbacks = list(self.callbacks or [])
            if self.verbose:
                callbacks.append(Progress(type(self).__name__))
            if self.patience is not None:
                monitor = "valid_loss" if len(job.held_out) else "train_loss"
                callbacks.append(Stop(monitor, self.patience, job.warm_up_steps))
            settings = {
                "max_epochs": self.max_epochs,
                "batch_size": self._batch_size(inputs, len(inputs)),
                "optimizer": torch.optim.Adam,
                "optimizer__weight_decay": self.weight_decay / n_members,
                "optimizer__fused": True,
                "lr": self.learning_rate,
                "callbacks": callbacks,
            }
            if self.device == "accelerate":
                trainer: Trainer = DistributedTrainer(job, inputs, rng, **settings)
            else:
                trainer = Trainer(job, inputs, rng, device=inputs.device, **settings)
            trainer.fit(inputs, job.y)
        job.module.zero_grad()
        self.input_width_ = inputs.width
        self.module_, self.history_ = job.module.eval(), trainer.history

    def _run(self, X: Any, function: Callable[[Tensor], Tensor]) -> Floats:
        """Return a function of the inputs for every row of X, a chunk at a time."""
        check_is_fitted(self)
        device = present_device(self.device) or torch.device("cpu")
        inputs = self._inputs(self._check(X, reset=False), device, reset=False)
        if next(self.module_.parameters()).device != device:
            self.module_.to(device)
        if self.module is None and inputs.width != self.input_width_:
            raise ValueError(
                f"A row of X has {inputs.width} values, but had {self.input_width_} in fit. Pass "
                "rows of the same shape."
            )
        size = 4096 if self.encoder_ is not None else self._batch_size(inputs, 10**6)
        with torch.no_grad():
            parts = inputs.load(chunks(np.arange(len(inputs)), size))
            outputs = np.concatenate([function(part).cpu().numpy() for part in parts])
        if np.isnan(outputs).any():
            raise ValueError("The network's output is not a number. Check X for missing values.")
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        """Save modules from the CPU, so that they load anywhere."""
        return {
            name: copy.deepcopy(value).cpu() if isinstance(value, nn.Module) else value
            for name, value in super().__getstate__().items()
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = tags.input_tags.string = self.module is None
        return tags


def _is_factory(module: Any) -> bool:
    return module is not None and not isinstance(module, nn.Module)
