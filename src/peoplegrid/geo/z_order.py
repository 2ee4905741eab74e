"""The Z-order curve, along which cells that follow each other lie close together."""

import numpy as np


def z_order(row: np.ndarray, col: np.ndarray) -> np.ndarray:
    """The indices that sort cells along the curve."""
    return np.argsort(_spread_bits(row) << 1 | _spread_bits(col), kind="stable")


def _spread_bits(values: np.ndarray) -> np.ndarray:
    """Put a zero between the bits of each number. Two such numbers, interleaved, give the Z-order."""
    numbers = np.arange(values.max() + 1, dtype=np.int64)
    return np.asarray(sum((numbers >> bit & 1) << 2 * bit for bit in range(31)))[values]
