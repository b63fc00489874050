"""Bootstrap intervals for a score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None = None


def bootstrap(statistic: Callable[[NDArray[np.intp]], float], units: int) -> Estimate:
    """`statistic` of the indices of all units, with a seeded 95% percentile interval over their resamples.

    Indices let a statistic compare two methods on the same resample. One unit has no interval.
    """
    value = float(statistic(np.arange(units)))
    if units < 2 or not np.isfinite(value):
        return Estimate(value)
    resamples = np.random.default_rng(0).integers(units, size=(RESAMPLES, units))
    low, high = np.nanpercentile([statistic(indices) for indices in resamples], [2.5, 97.5])
    return Estimate(value, (float(low), float(high)))


def bootstrap_mean(values: Sequence[float]) -> Estimate:
    """
    >>> bootstrap_mean([1, 2, 3])
    Estimate(value=2.0, interval=(1.0, 3.0))
    """
    array = np.asarray(values, dtype=float)
    return bootstrap(lambda indices: array[indices].mean(), len(array))
