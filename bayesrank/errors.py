"""The one family of errors. Every message says what to change."""


class BayesrankError(Exception):
    """Base of every error that bayesrank raises on purpose."""


class InputError(BayesrankError, ValueError):
    """An argument or a file cannot be used as it is."""


class ConvergenceError(BayesrankError, RuntimeError):
    """A computation could not reach an answer that can be trusted."""


class BayesrankWarning(UserWarning):
    """The result stands, with a caveat."""
