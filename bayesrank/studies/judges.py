"""Simulated judges."""

from dataclasses import dataclass

from bayesrank.arguments import model_code, real_number
from bayesrank.arrays import number_array
from bayesrank.errors import InputError


@dataclass(frozen=True)
class Judges:
    """How outcomes really arise, whatever the policy believes.

    Judges follow ``model`` (by default the policy's) and toss a coin with chance ``guessing``. With
    ``chances``, item i beats j with chance ``chances[i][j]``, and true scores only define the right order.
    The item on the left gains ``lean``. Level items tie with chance ``ties``, and others less often; a tie
    takes as much from the wins as from the losses.
    """

    model: str | None = None
    guessing: float = 0.0
    chances: tuple[tuple[float, ...], ...] | None = None
    lean: float = 0.0
    ties: float = 0.0

    def __post_init__(self) -> None:
        if self.model is not None:
            model_code(self.model)
        object.__setattr__(self, "guessing", real_number("guessing", self.guessing, 0, 1, "[]"))
        object.__setattr__(self, "lean", real_number("lean", self.lean, -100, 100, "[]"))
        object.__setattr__(self, "ties", real_number("ties", self.ties, 0, 1, "[]"))
        if self.chances is not None:
            if self.lean:
                raise InputError("Judges who follow chances have no lean. Give only one of the two.")
            if number_array("chances", self.chances).ndim != 2:
                raise InputError("chances must be a square matrix.")
            rows = tuple(tuple(real_number("A chance", p, 0, 1, "[]") for p in row) for row in self.chances)
            if any(len(row) != len(rows) for row in rows) or any(
                abs(rows[i][j] + rows[j][i] - 1) > 1e-9 for i in range(len(rows)) for j in range(i)
            ):
                raise InputError("chances must be square, with chances[i][j] + chances[j][i] = 1.")
            object.__setattr__(self, "chances", rows)
