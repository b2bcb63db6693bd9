"""When a judge may be called: a rate limit, and pauses after failures, which all workers share."""

import contextlib
import email.utils
import threading
from datetime import UTC, datetime, timedelta
from time import monotonic

QUICK_RETRIES, PATIENT_RETRIES = 6, 12  # 3 and 70 seconds of pauses
LONGEST_RETRY_AFTER = 3600.0
_FIRST_PAUSE, _LONGEST_PAUSE, _HEAD_START = 0.1, 15.0, 0.05
_BUGS = (
    *(NameError, ImportError, SyntaxError, TypeError, AttributeError),
    *(ArithmeticError, AssertionError, NotImplementedError, FileNotFoundError),
)
_DOUBTFUL = (LookupError, ValueError)  # also what an error page gives when it is read as a reply
_REFUSALS = (400, 401, 403, 404, 422)  # HTTP statuses that no waiting cures


def retry_after(error: BaseException) -> float:
    """The seconds that the error asks for, by an attribute or an HTTP header, or else 0."""
    stated = [getattr(error, "retry_after", None)]
    for source in (error, getattr(error, "response", None)):
        with contextlib.suppress(AttributeError, TypeError):
            headers = source.headers.items()  # type: ignore[union-attr]
            stated += [value for name, value in headers if name.lower() == "retry-after"]
    for value in stated:
        with contextlib.suppress(TypeError, ValueError):
            return max(0.0, value.total_seconds() if isinstance(value, timedelta) else float(value))  # type: ignore[arg-type]
        with contextlib.suppress(TypeError, ValueError):
            date = email.utils.parsedate_to_datetime(str(value))
            return max(0.0, (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
    return retry_after(error.__cause__) if error.__cause__ else 0.0


def may_pass(error: BaseException, has_worked: bool) -> bool:
    """Whether it could be an outage or a limit, as opposed to a bug in the judge."""
    if retry_after(error):
        return True
    kind = getattr(error, "stands_for", None) or type(error)
    sources = error, getattr(error, "response", None)
    statuses = [getattr(one, name, None) for one in sources for name in ("status_code", "status")]
    if issubclass(kind, _BUGS) or any(status in _REFUSALS for status in statuses):
        return False
    return has_worked or not issubclass(kind, _DOUBTFUL)


def pause_after(failures: int) -> float:
    return min(_FIRST_PAUSE * 2 ** min(failures - 2, 16), _LONGEST_PAUSE) if failures > 1 else 0.0


class Pace:
    """``rate_limit`` is in calls a minute, which are evenly spaced."""

    def __init__(self, rate_limit: float | None) -> None:
        self.ending, self._lock = threading.Event(), threading.Lock()
        self._gap = 60 / rate_limit if rate_limit else 0.0
        self._next_call = self._resume = float("-inf")
        self._paused_by = 0

    def sleep(self, seconds: float) -> None:
        self.ending.wait(min(seconds, LONGEST_RETRY_AFTER))

    def pause(self, seconds: float, question: int) -> None:
        with self._lock:
            if seconds and (resume := monotonic() + seconds) > self._resume:
                self._resume, self._paused_by = resume, question

    def wait_for_turn(self, question: int) -> bool:
        """False if the run ends first."""
        while not self.ending.is_set():
            with self._lock:
                # The question that has failed most goes first, or a tight limit could starve it.
                resume = self._resume + _HEAD_START * (question != self._paused_by)
                now, turn = monotonic(), max(resume, self._next_call)
                if now >= turn:
                    self._next_call = now + self._gap
                    return True
            self.sleep(turn - now)
        return False
