"""Every statement of the theory, tested on the book's examples and on random problems."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated

from cocolib.cocomplexity.exact import BOUNDS, bound, examples
from cocolib.cocomplexity.exact.problem import Problem
from cocolib.cocomplexity.exact.statements import STATEMENTS
from cocolib.core.checks import choice
from cocolib.workflow import base
from cocolib.workflow.base import Count, Row
from cocolib.workflow.presets import Presets

Statement = Annotated[str, lambda value, _: choice("statement", value, STATEMENTS)]
SIZES = 1, 2, 3, 4
"""Each example is tested at all these values of m, and each random problem at one."""

_CLOSED_FORMS: dict[str, Callable[[], examples.Certain]] = {
    "theorem-3": examples.memoriser,
    "corollary-3.1": examples.memoriser,
    "theorem-4": examples.memoriser,
    "theorem-7": examples.memoriser,
    "equation-23": examples.memoriser,
    "corollary-5.1": examples.two_halves,
    "theorem-6": examples.mostly_wrong,
    "training-error": examples.half_right,
}
"""The counterexamples that have too many samples to list."""

Outcome = bool | None
"""Whether a statement held on a problem, or None if the problem is outside its assumptions."""


def _counts(source: str, outcomes: Iterable[Outcome]) -> Row:
    """How many of the problems from one source were tested, and how many of those failed."""
    tested = [outcome for outcome in outcomes if outcome is not None]
    return {"source": source, "tested": len(tested), "failed": tested.count(False)}


@dataclass(frozen=True)
class Search(base.Unit):
    """A search for counterexamples to one statement, with a row for each source of problems."""

    statement: str
    problems: int
    seed: int

    def seconds(self) -> float:
        """Roughly how long the search takes."""
        return 1e-3 * self.problems

    def probe(self) -> list[float]:
        """A bound's value, which may move a long way before any count of failures does."""
        if self.statement not in BOUNDS:
            return []
        return [bound(examples.SMALL["not smooth"], self.statement, m=3, delta=0.05)]

    def run(self, device: str) -> list[Row]:
        """Count the tests and the failures. The sums are exact, and use no device."""
        return [
            _counts("examples", self._on_examples()),
            _counts("random", self._on_random_problems()),
            _counts("closed form", self._on_closed_form()),
        ]

    def _test(self, problem: Problem, m: int) -> Outcome:
        return STATEMENTS[self.statement](problem, problem.measures(m))

    def _on_examples(self) -> Iterator[Outcome]:
        for problem in examples.SMALL.values():
            for m in SIZES:
                yield self._test(problem, m)

    def _on_random_problems(self) -> Iterator[Outcome]:
        for index in range(self.problems):
            problem = examples.random_problem(self.seed, index)
            yield self._test(problem, SIZES[index % len(SIZES)])

    def _on_closed_form(self) -> Iterator[Outcome]:
        if self.statement in _CLOSED_FORMS:
            counterexample = _CLOSED_FORMS[self.statement]()
            yield not counterexample.fails


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    """Which statements to test, and on how many random problems."""

    main = base.MainResult("failed", label="tests failed")
    also_varied = ("source",)
    counts = {"problems": "random problem"}

    problems: Count
    statements: tuple[Statement, ...] = tuple(STATEMENTS)

    presets = Presets(
        canary={"problems": 8},
        smoke={"problems": 10},
        quick={"problems": 150},
        full={"problems": 3000},
    )

    def units(self) -> list[Search]:
        """A search for each statement."""
        return [Search(name, self.problems, self.seed) for name in self.statements]
