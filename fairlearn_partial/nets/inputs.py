"""Serve rows of any X as tensors, a batch at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, StackDataset, default_collate

from fairlearn_partial._tables import count_rows
from fairlearn_partial._types import Ints
from fairlearn_partial.nets.devices import seeded

_MAX_RESIDENT_BYTES = 2**30


class Inputs:
    """The rows that a network reads.

    Parameters
    ----------
    X : ndarray, CSR matrix or Dataset
        Only the rows of one batch are read and converted at a time.
    device : torch.device
        Where batches go.
    module : Module or None
        The user's module. Batches have its precision, and keep their integers if it has an
        embedding.
    stays_sparse : bool
        Whether batches of a CSR matrix are sparse tensors.
    n_workers : int
        The number of processes that read a Dataset. They start once, and end with this object.

    Attributes
    ----------
    generator : torch.Generator
        Seeds those processes.
    """

    def __init__(
        self,
        X: Any,
        device: torch.device,
        module: nn.Module | None,
        *,
        stays_sparse: bool,
        n_workers: int,
    ) -> None:
        self.X, self.device, self.stays_sparse, self.n_workers = X, device, stays_sparse, n_workers
        layers = [] if module is None else module.modules()
        self.takes_ids = any(isinstance(layer, nn.Embedding | nn.EmbeddingBag) for layer in layers)
        weights = [] if module is None else module.parameters()
        self.dtype = next((w.dtype for w in weights if w.is_floating_point()), torch.float32)
        self.generator = torch.Generator()
        self._batches: list[list[int]] = []

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def is_table(self) -> bool:
        """Whether the rows are plain features, not images, ids or items of a Dataset."""
        if is_dataset(self.X) or self.X.ndim != 2:
            return False
        return not self.takes_ids or self.X.dtype.kind == "f"

    @property
    def width(self) -> int:
        """The number of values in a row."""
        if not is_dataset(self.X):
            return math.prod(self.X.shape[1:])
        if not torch.is_tensor(sample := self.sample()):
            raise ValueError(
                "X holds named inputs, which only a module of your own can read, and ARL's "
                "adversary cannot. Pass a module, or a single array."
            )
        return sample.shape[1:].numel()

    def sample(self) -> Any:
        """Return a batch of two rows."""
        rows = np.array([0, len(self) - 1])
        if not is_dataset(self.X):
            return self._convert(self._slice(rows))
        with seeded(0, torch.device("cpu")):  # for a Dataset that augments its items
            return self._convert(_collate([self.X[row] for row in rows.tolist()]))

    def load(self, batches: Iterable[Ints]) -> Iterator[Any]:
        """Return the tensor, or the dict of tensors, for each set of rows."""
        if not is_dataset(self.X):
            return map(self._convert, map(self._slice, batches))
        self._batches[:] = [rows.tolist() for rows in batches]
        return map(self._convert, self._loader)

    @cached_property
    def _loader(self) -> DataLoader:
        return DataLoader(
            self.X,
            batch_sampler=self._batches,
            collate_fn=_collate,
            num_workers=self.n_workers,
            persistent_workers=self.n_workers > 0,
            generator=self.generator,
        )

    @cached_property
    def _resident(self) -> Tensor | None:
        """All of a dense X on the accelerator, if it is small enough."""
        if self.device.type == "cpu" or sparse.issparse(self.X):
            return None
        fits = self.X.nbytes <= _MAX_RESIDENT_BYTES
        return torch.tensor(np.ascontiguousarray(self.X), device=self.device) if fits else None

    def _slice(self, rows: Ints) -> Tensor:
        if self._resident is not None:
            return self._resident.index_select(0, torch.from_numpy(rows).to(self.device))
        block = self.X[rows]
        if not sparse.issparse(block):
            return torch.from_numpy(np.asarray(block))
        if not self.stays_sparse:
            return torch.from_numpy(block.toarray())
        places = np.array([np.arange(len(rows)).repeat(np.diff(block.indptr)), block.indices])
        return torch.sparse_coo_tensor(
            torch.from_numpy(places), block.data, block.shape, check_invariants=False
        )

    def _convert(self, batch: Any) -> Any:
        def convert(tensor: Tensor) -> Tensor:
            if tensor.dtype == torch.bool and tensor is not batch:  # a mask beside other inputs
                return tensor.to(self.device)
            is_ids = self.takes_ids and not tensor.is_floating_point()
            return tensor.to(self.device, torch.long if is_ids else self.dtype)

        return map_tensors(convert, batch)


def map_tensors(function: Callable[[Tensor], Tensor], batch: Any) -> Any:
    """Apply a function to a tensor, or to each in a dict."""
    if isinstance(batch, Mapping):
        return {name: function(tensor) for name, tensor in batch.items()}
    return function(batch)


def as_dataset(named: Mapping[str, Any]) -> Dataset:
    """Return named arrays, such as a tokenizer's, as a Dataset of dicts."""
    arrays: dict[str, Any] = {
        name: value.detach().cpu() if torch.is_tensor(value) else np.asarray(value)
        for name, value in named.items()
    }
    if len(lengths := {tuple(array.shape[:1]) for array in arrays.values()}) != 1 or () in lengths:
        raise ValueError("X is a dict. Give each of its arrays one entry for each row.")
    return StackDataset(**arrays)


def is_dataset(X: Any) -> bool:
    """Return whether X is a Dataset, or the list of its items that cross-validation makes."""
    if isinstance(X, IterableDataset):
        raise ValueError(
            "X is an IterableDataset, whose rows cannot be matched with y and the groups. Pass a "
            "Dataset with __getitem__ and __len__."
        )
    if isinstance(X, list) and X:
        first = X[0][0] if isinstance(X[0], tuple) else X[0]
        is_array = torch.is_tensor(X[0]) or (first is not X[0] and np.ndim(first) > 0)
        return is_array or (isinstance(first, Mapping) and any(map(np.ndim, first.values())))
    return isinstance(X, Dataset)


def _collate(items: list[Any]) -> Any:
    """Stack the items, or the first part of each where they are tuples such as (image, label)."""
    items = [item[0] if isinstance(item, tuple | list) else item for item in items]
    batch = default_collate([dict(item) if isinstance(item, Mapping) else item for item in items])
    if not all(map(torch.is_tensor, batch.values() if isinstance(batch, dict) else [batch])):
        raise ValueError(
            f"X yields items of type {type(items[0]).__name__} that cannot be stacked. Pass a "
            "Dataset of tensors or arrays, of dicts of those, or of tuples that start with either."
        )
    return batch
