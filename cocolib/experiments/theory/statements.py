"""Every statement of the theory, tested on the book's examples and on random problems."""

from collections.abc import Callable, Iterable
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
    **dict.fromkeys(
        ("theorem-3", "corollary-3.1", "theorem-4", "theorem-7", "equation-23"), examples.memoriser
    ),
    "corollary-5.1": examples.two_halves,
    "theorem-6": examples.mostly_wrong,
    "training-error": examples.half_right,
}


@dataclass(frozen=True)
class Search(base.Unit):
    """A search for counterexamples to one statement."""

    statement: str
    problems: int
    seed: int

    def seconds(self) -> float:
        return 1e-3 * self.problems

    def probe(self) -> list[float]:
        """A bound's value, which may move a long way before any count of failures does."""
        if self.statement not in BOUNDS:
            return []
        return [bound(examples.SMALL["not smooth"], self.statement, m=3, delta=0.05)]

    def run(self, device: str) -> list[Row]:
        def row(source: str, outcomes: Iterable[bool | None]) -> Row:
            tested = [outcome for outcome in outcomes if outcome is not None]
            return {"source": source, "tested": len(tested), "failed": tested.count(False)}

        def test(problem: Problem, m: int) -> bool | None:
            return STATEMENTS[self.statement](problem, problem.measures(m))

        drawn = (examples.random_problem(self.seed, index) for index in range(self.problems))
        closed = [_CLOSED_FORMS[self.statement]()] if self.statement in _CLOSED_FORMS else []
        return [
            row("examples", (test(p, m) for p in examples.SMALL.values() for m in SIZES)),
            row("random", (test(p, SIZES[i % len(SIZES)]) for i, p in enumerate(drawn))),
            row("closed form", (not case.fails for case in closed)),
        ]


@dataclass(frozen=True, kw_only=True)
class Parameters(base.Parameters):
    main = "failed", "tests failed", ""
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
        return [Search(name, self.problems, self.seed) for name in self.statements]
