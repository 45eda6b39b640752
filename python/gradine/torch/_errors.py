"""Errors that are caught both as the library's and as PyTorch's, which are `RuntimeError`s."""

#: What a call raises, before it writes anything, for arguments that are invalid or that we lack.
REFUSALS = ValueError, TypeError, RuntimeError, AttributeError


class InvalidArgument(ValueError, RuntimeError):
    """A shape, an option or a value makes no sense."""


class WrongType(TypeError, RuntimeError):
    """An argument is of the wrong kind, or a tensor of the wrong type."""


def for_pytorch(error: ValueError | TypeError) -> RuntimeError:
    """An error that the library has raised, as one of these."""
    return (InvalidArgument if isinstance(error, ValueError) else WrongType)(*error.args)
