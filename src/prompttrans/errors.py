"""The errors that are the caller's to fix."""


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy; the command prints it and exits 2."""


class NotFiniteError(InputError):
    """Raised in place of an answer, which would only be the first label or token."""

    def __str__(self) -> str:
        return "The model gave a score that is not finite. Try the precision fp32, or another model."
