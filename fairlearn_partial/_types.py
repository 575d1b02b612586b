"""Type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating]
type Ints = NDArray[np.integer]
type Mask = NDArray[np.bool_]
type Matrix = Any  # a two-dimensional ndarray or sparse array
type Seed = int | np.random.Generator | np.random.RandomState | None
