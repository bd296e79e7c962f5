"""The weights of rows as whole numbers, whose sums do not depend on the order of adding."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpu_mifs._helpers.arrays import Array
from gpu_mifs._helpers.limits import MAX_ROWS, MAX_ROWS_WITH_FRACTIONS
from gpu_mifs.errors import InputError

ALL_UNITS = 2**30  # that fractional weights share; counts are 32-bit
ROUND_NUMBERS = (720_720, 5040, 120, 12, 1)  # their many divisors keep simple ratios, such as 1 to 3, exact


@dataclass(frozen=True, eq=False)
class Weights:
    """Each row counts as so many units. Whole weights are their own units, and fractional ones are scaled."""

    units: Array  # int32, and at least 1
    total: int
    is_relative: bool
    unit: float  # the units in one row: 1 for whole weights, and otherwise the total over the effective size

    @classmethod
    def of(cls, values: Array) -> "Weights":
        """Makes weights from finite floats above 0, on the host."""
        if (values == np.rint(values)).all():
            if values.max() > MAX_ROWS or values.sum() > MAX_ROWS:
                raise InputError(
                    f"whole weights count as repeated rows, and these make more than {MAX_ROWS:,}; "
                    "divide them by their mean, since fractional weights are relative"
                )
            return cls._of_units(values.astype(np.int32), False)
        if len(values) > MAX_ROWS_WITH_FRACTIONS:
            raise InputError(
                f"fractional weights are limited to {MAX_ROWS_WITH_FRACTIONS:,} rows; use whole ones"
            )
        shares = values / values.max()
        largest = int(ALL_UNITS / shares.sum())
        largest -= largest % next(number for number in ROUND_NUMBERS if 8 * number <= largest)
        units = np.maximum(np.rint(shares * largest), 1).astype(np.int32)
        divisor = np.gcd.reduce(units[:64])  # nearly always 1 already, which spares a pass
        return cls._of_units(units if divisor == 1 else units // np.gcd.reduce(units), True)

    @classmethod
    def _of_units(cls, units: Array, is_relative: bool) -> "Weights":
        wide = units.astype(np.int64)
        total = int(wide.sum())
        return cls(units, total, is_relative, int(wide @ wide) / total if is_relative else 1.0)

    def only(self, kept: Array) -> "Weights":
        """Returns the weights of some rows, on the host, with the effective size of just those."""
        return self._of_units(self.units[kept], self.is_relative)

    def with_units(self, units: Array) -> "Weights":
        """Returns other weights on the same scale, such as those of a sample of these rows."""
        return replace(self, units=units, total=int(units.sum(dtype=np.int64)))

    def moved(self, upload: Callable[[Array], Array]) -> "Weights":
        return replace(self, units=upload(self.units))


def unit_of(weights: Weights | None) -> float:
    return 1.0 if weights is None else weights.unit
