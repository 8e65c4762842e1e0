"""Failures that a user can act on. Each message names the cause and the next step; anything else is a bug."""


class HeadraceError(Exception):
    """The command failed."""

    exit_status = 1


class UsageError(HeadraceError):
    """The command line, the spec or a file is wrong, and trying again will not help."""

    exit_status = 2


class ServiceError(HeadraceError):
    """A broker, warehouse or archive did not do as asked. A transient failure may clear by itself."""

    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


class OutOfMemory(ServiceError):
    """The local warehouse had too little memory for one statement. A rebuild holds that day, and goes on."""


class QueryError(UsageError):
    """The warehouse could not run a piece of SQL."""


class Conflict(HeadraceError):
    """Another process changed the same thing first. Nothing was written: look again and start over."""
