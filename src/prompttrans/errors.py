"""The one error that is the caller's to fix."""


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command prints it and exits 2."""
