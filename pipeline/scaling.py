"""Feature scaling: a signed logarithm, then a z-score with the training split's statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiergraph.pipeline.jit import inlined, kernel

_SQRT_HALF_BITS = 0x3F3504F3


@dataclass(frozen=True)
class Scaling:
    """The mean and standard deviation of each named column, after `signed_log`."""

    columns: list[str]
    mean: list[float]
    std: list[float]

    @classmethod
    def from_sums(cls, columns: Sequence[str], sums: np.ndarray) -> "Scaling":
        """From the total of `log_sums` over the training split."""
        count, total, squares = sums
        mean = total / count
        std = np.sqrt(np.maximum(squares / count - mean**2, 0))
        return cls(list(columns), mean.tolist(), np.where(std > 1e-6, std, 1.0).tolist())

    def select(self, columns: Sequence[str]) -> "Scaling":
        at = [self.columns.index(name) for name in columns]
        return Scaling(list(columns), [self.mean[i] for i in at], [self.std[i] for i in at])

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Scale rows x columns of float32 features."""
        return _standardise(x, np.array(self.mean, np.float32), 1 / np.array(self.std, np.float32))


@inlined
def signed_log(value: np.float32) -> np.float32:
    """sign(x) log(1 + |x|) in float32, written out so that a loop over it is vectorised.

    1 + |x| is 2^e m with m near 1, and log(m) = 2 artanh((m - 1) / (m + 1)) converges quickly.
    """
    f = np.float32
    size = abs(value)
    bits = f(size + f(1)).view(np.int32)
    exponent = np.int32(bits - _SQRT_HALF_BITS) >> 23
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    excess = size if exponent == 0 else mantissa - f(1)
    ratio = excess / (excess + f(2))
    square = ratio * ratio
    series = f(2) + square * (f(2 / 3) + square * (f(2 / 5) + square * f(2 / 7)))
    result = f(np.int32(exponent)) * f(0.6931471805599453) + ratio * series
    return -result if value < 0 else result


@kernel
def _standardise(x: np.ndarray, mean: np.ndarray, inverse_std: np.ndarray) -> np.ndarray:
    out = np.empty(x.shape, np.float32)
    for row in range(len(x)):
        for column in range(x.shape[1]):
            out[row, column] = (signed_log(x[row, column]) - mean[column]) * inverse_std[column]
    return out


@kernel
def log_sums(x: np.ndarray) -> np.ndarray:
    """3 x columns: the count, sum and sum of squares of `signed_log(x)`."""
    sums = np.zeros((3, x.shape[1]))
    sums[0] = len(x)
    for row in range(len(x)):
        for column in range(x.shape[1]):
            value = np.float64(signed_log(x[row, column]))
            sums[1, column] += value
            sums[2, column] += value * value
    return sums
