"""The promise on values: an error against float64 of at most a few times stock's."""

import numpy as np

_EPSILON = np.finfo(np.float32).eps


def assert_as_accurate(actual, stock, exact, *, times=4, scale=0.0, message=""):
    """Checks dtype, shape, NaN and infinity positions, and the largest error.

    "A few units in the last place" are those of the largest value, or of `scale` if the terms of a
    sum were larger than what is left of it.
    """
    assert (actual.dtype, actual.shape) == (stock.dtype, stock.shape), message
    finite = np.isfinite(stock)
    np.testing.assert_array_equal(actual[~finite], stock[~finite], message)
    assert np.isfinite(actual[finite]).all(), message
    finite &= np.isfinite(exact)
    if actual.dtype != np.float32 or not finite.any():
        np.testing.assert_array_equal(actual[finite], stock[finite], message)
        return
    actual, stock, exact = actual[finite], stock[finite], exact[finite]
    error, stock_error = np.abs(actual - exact).max(), np.abs(stock - exact).max()
    bound = max(times * stock_error, 4 * _EPSILON * max(np.abs(exact).max(), scale))
    assert error <= bound, (
        f"error {error:.3g}, stock's {stock_error:.3g}, bound {bound:.3g}: {message}"
    )
