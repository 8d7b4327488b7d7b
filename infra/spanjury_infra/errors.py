"""Errors, sorted by what the caller does next."""


class Unavailable(Exception):
    """A store cannot do the work now. Nothing is wrong with the work: wait and try again."""


class LogUnavailable(Unavailable):
    pass


class TablesUnavailable(Unavailable):
    pass


class SetupError(Exception):
    """The process cannot start until an operator mends what the message names."""
