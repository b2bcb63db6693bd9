"""The one family of errors. Every message says what to change."""


class BayesrankError(Exception):
    """Base of every error that bayesrank raises on purpose."""


class InputError(BayesrankError, ValueError):
    """An argument or a file cannot be used as it is."""


class ConvergenceError(BayesrankError, RuntimeError):
    """A computation could not reach an answer that can be trusted."""


class BayesrankWarning(UserWarning):
    """The result stands, with a caveat."""


class RuleError(BayesrankError):
    """A user's own rule failed in a simulated run. ``finished`` holds the runs that were complete by then."""

    finished: object = None

    def __init__(self, cell: str, run: int, cause: str) -> None:
        super().__init__(cell, run, cause)
        self.cell, self.run, self.cause = cell, run, cause

    def __str__(self) -> str:
        where = f" of the cell ({self.cell})" if self.cell else ""
        return f"A rule failed in run {self.run}{where}: {self.cause}"
