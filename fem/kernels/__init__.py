"""The CPU's fast path: a JAX function of one voxel, compiled by LLVM into one vectorised loop.

XLA would run that function as dozens of passes over memory. No mechanics is written here.
"""

from fem.kernels.calls import after_huge_pages, along_lines, call, enabled
from fem.kernels.derivatives import with_derivatives
from fem.kernels.fallback import say
from fem.kernels.kinds import LANES, Unsupported
from fem.kernels.sweep import Counts

__all__ = [
    "LANES",
    "Counts",
    "Unsupported",
    "after_huge_pages",
    "along_lines",
    "call",
    "enabled",
    "say",
    "with_derivatives",
]
