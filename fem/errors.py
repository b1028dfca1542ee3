"""The ways in which a solve ends without a result."""


class ConvergenceError(RuntimeError):
    """No equilibrium was found. The message names the increment and the cause."""
