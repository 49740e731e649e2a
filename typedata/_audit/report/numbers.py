"""Numbers as a report words them."""

import numpy as np


def number(value: float | np.number) -> str:
    """A number with all its digits if it is whole, so that it can be searched for."""
    value = float(value)
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return f"{value:.5g}"


def span(values: np.ndarray) -> str:
    """The least and the greatest of some numbers, as in "3 to 17"."""
    return " to ".join(dict.fromkeys([number(values.min()), number(values.max())]))
