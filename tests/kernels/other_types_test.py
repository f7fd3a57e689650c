"""The float32 cases of every tuned kernel again, as single ops of the other float types."""

import ml_dtypes
import numpy as np
from absl.testing import parameterized

from tests.kernels import kernel_cases, kernel_runs
from tests.support import processes


def _difference(case, tenon, stock, exact, dtype):
    """Says how Tenon is worse than stock, or returns None."""
    if isinstance(tenon, str) or isinstance(stock, str):
        return None if str(tenon) == str(stock) else f"{tenon!s:.30} for {stock!s:.30}"
    if (tenon.dtype, tenon.shape) != (stock.dtype, stock.shape):
        return f"{tenon.dtype}{tenon.shape} for {stock.dtype}{stock.shape}"
    exact = stock if isinstance(exact, str) else exact
    with np.errstate(all="ignore"):
        tenon, stock, nearest = (
            x.astype(stock.dtype).astype("float64") for x in (tenon, stock, exact)
        )
        # Stock's intermediates may overflow in 16 bits, so either reference may settle a NaN.
        is_settled = np.zeros(tenon.shape, bool)
        for reference in stock, nearest:
            is_settled |= (tenon == reference) | (np.isnan(tenon) & np.isnan(reference))
        exact = exact.astype("float64")
        error, stock_error = (np.abs(x - exact)[~is_settled] for x in (tenon, stock))
    scale = max(1, np.abs(exact[np.isfinite(exact)]).max(initial=0))
    units = 64 if dtype == "float64" else 1  # In float64, the reference is stock itself.
    bound = max(
        np.nan_to_num(stock_error).max(initial=0), units * ml_dtypes.finfo(dtype).eps * scale
    )
    return None if error.max(initial=0) <= bound else f"error {error.max():.3g}, bound {bound:.3g}"


class OtherTypesTest(parameterized.TestCase):
    @parameterized.product(
        family=list(kernel_cases.FAMILIES), dtype=["bfloat16", "float16", "float64"]
    )
    def test_is_no_worse_than_stock(self, family, dtype):
        cases = list(kernel_cases.FAMILIES[family](np.random.default_rng(0)))
        tenon, stock = (
            processes.worker(TENON=on, TF_ENABLE_ONEDNN_OPTS="0").submit(
                kernel_runs.run, cases, dtype
            )
            for on in ("on", "off")
        )
        exact = processes.on_stock(kernel_runs.run_exactly, cases, dtype)
        faults = [
            f"{kernel_runs.describe(*case)}: {fault}"
            for case, *runs in zip(cases, tenon.result(), stock.result(), exact, strict=True)
            if (fault := _difference(case, *(run.value for run in runs), dtype))
        ]
        self.assertFalse(faults, "\n".join(faults[:8]))
        if dtype != "float64" and family in ("matmul", "einsum"):
            self.assertEqual(
                {frozenset(run.routes) for run in tenon.result()}, {frozenset({"tuned"})}
            )
