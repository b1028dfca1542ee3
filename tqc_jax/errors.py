"""The exception for a user's mistake."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause; the command line exits with 2."""
