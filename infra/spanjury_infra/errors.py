"""Errors, sorted by what the caller does next."""


class Unavailable(Exception):
    """A store cannot do the work now. Nothing is wrong with the work: wait and try again."""


class LogUnavailable(Unavailable):
    pass


class TablesUnavailable(Unavailable):
    pass


class ProviderDown(Exception):
    """A model cannot answer now, and may later. Nothing waits for it. The message is for users."""


class ProviderTimedOut(ProviderDown):
    """The prompt was sent, so it may be charged for."""


class PromptRefused(Exception):
    """A model will never answer this prompt. The message is for users."""


class SetupError(Exception):
    """The process cannot start until an operator mends what the message names."""
