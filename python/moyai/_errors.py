"""The exceptions of this package."""


class Error(RuntimeError):
    """The pool could not run a call. What a call itself raises keeps its own type."""

    __module__ = "moyai"


class UntrustedResultError(Error):
    """A result holds more than data, and the workers are not trusted."""

    __module__ = "moyai"


class RemoteError(Exception):
    """Holds the traceback from the worker, as the cause of what a call raised."""
