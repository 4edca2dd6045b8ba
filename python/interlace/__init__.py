"""Scans and pipelines for NumPy, CuPy, PyTorch and JAX arrays, on the GPU and the CPU."""

from ._command import advise
from ._copies import to_device, to_host
from ._native import version as __version__
from ._pipeline import pipeline
from ._scans import cummax, cummin, cumprod, cumsum, linear_recurrence, scan, select

__all__ = [
    "__version__",
    "advise",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "linear_recurrence",
    "pipeline",
    "scan",
    "select",
    "to_device",
    "to_host",
]
