"""Serve rows of any X as tensors, a batch at a time."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from fairlearn_partial._tables import count_rows
from fairlearn_partial._types import Ints


class Inputs:
    """The rows that a network reads.

    Parameters
    ----------
    X : ndarray, CSR matrix or Dataset
        Only the rows of one batch are read and converted at a time.
    device : torch.device
        Where batches go.
    stays_sparse : bool
        Whether batches of a CSR matrix are sparse tensors.
    takes_ids : bool
        Whether integers are ids that must not become floats.
    n_workers : int
        The number of processes that read a Dataset.
    """

    def __init__(
        self,
        X: Any,
        device: torch.device,
        *,
        stays_sparse: bool,
        takes_ids: bool,
        n_workers: int,
    ) -> None:
        self.X, self.device, self.n_workers = X, device, n_workers
        self.stays_sparse, self.takes_ids = stays_sparse, takes_ids

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def is_table(self) -> bool:
        """Whether the rows are plain features, not images, ids or items of a Dataset."""
        is_ids = self.takes_ids and not self.sample().is_floating_point()
        return not is_dataset(self.X) and self.X.ndim == 2 and not is_ids

    @property
    def width(self) -> int:
        """The number of values in a row."""
        if not is_dataset(self.X):
            return math.prod(self.X.shape[1:])
        return self.sample().shape[1:].numel()

    def sample(self) -> Tensor:
        """Return a batch of two rows."""
        return next(self.load([np.zeros(2, dtype=int)]))

    def load(self, batches: Iterable[Ints]) -> Iterator[Tensor]:
        """Yield the tensor for each set of rows."""
        tensors: Iterable[Tensor] = map(self._slice, batches)
        if is_dataset(self.X):
            tensors = DataLoader(
                self.X,
                batch_sampler=[rows.tolist() for rows in batches],
                collate_fn=_collate,
                num_workers=self.n_workers,
                generator=torch.Generator(),  # or it would draw from the global one
            )
        for tensor in tensors:
            is_ids = self.takes_ids and not tensor.is_floating_point()
            yield tensor.to(self.device, torch.long if is_ids else torch.float32)

    def _slice(self, rows: Ints) -> Tensor:
        block = self.X[rows]
        if not sparse.issparse(block):
            return torch.from_numpy(np.asarray(block))
        if not self.stays_sparse:
            return torch.from_numpy(block.toarray())
        places = np.array([np.arange(len(rows)).repeat(np.diff(block.indptr)), block.indices])
        return torch.sparse_coo_tensor(
            torch.from_numpy(places), block.data, block.shape, check_invariants=False
        )


def is_dataset(X: Any) -> bool:
    """Return whether X is a Dataset, or the list of its items that cross-validation makes."""
    if isinstance(X, IterableDataset):
        raise ValueError(
            "X is an IterableDataset, whose rows cannot be matched with y and the groups. Pass a "
            "Dataset with __getitem__ and __len__."
        )
    if isinstance(X, list) and X:
        return torch.is_tensor(X[0]) or (isinstance(X[0], tuple) and np.ndim(X[0][0]) > 0)
    return isinstance(X, Dataset)


def _collate(items: list[Any]) -> Tensor:
    """Stack the items, or the first part of each where they are tuples such as (image, label)."""
    batch = default_collate([item[0] if isinstance(item, tuple | list) else item for item in items])
    if not torch.is_tensor(batch):
        raise ValueError(
            f"X yields items of type {type(items[0]).__name__}. Pass a Dataset of tensors or "
            "arrays, or of tuples that start with one."
        )
    return batch
