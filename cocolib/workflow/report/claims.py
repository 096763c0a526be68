"""The papers' claims, each of which can be judged against the records."""

import dataclasses
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field

from cocolib.workflow.report import (  # noqa: F401 (their rules)
    beyond,
    certificates,
    cocomplexity,
    further,
    measures,
    normbounds,
    readings,
)
from cocolib.workflow.report.verdicts import (
    RULES,
    NotRun,
    Status,
    Verdict,
    noting,
    reach,
    whole_record,
)
from cocolib.workflow.results.records import SOURCE, Run


def _failures(statements: Sequence[str]) -> tuple[int, int]:
    rows = whole_record("statements").table
    if absent := set(statements) - set(rows.statement):
        raise NotRun(f"The record has no test of {', '.join(sorted(absent))}.")
    rows = rows[rows.statement.isin(statements)]
    return int(rows.failed.sum()), int(rows.tested.sum())


@dataclass(frozen=True)
class Judgement:
    """A verdict as text and as `data`, with its records."""

    verdict: str
    evidence: str
    records: list[Run]
    data: Verdict = field(default_factory=Verdict)

    @property
    def size(self) -> str:
        """That of the first record behind the claim, if its experiment counts anything."""
        counted = self.records and self.records[0].counts
        return dataclasses.replace(self.records[0], missing=[]).size if counted else ""


@dataclass(frozen=True)
class Claim:
    """An entry of ``book/results/claims.toml``, which explains the fields."""

    name: str
    title: str
    says: str
    chapter: str
    expected: str
    tests: Sequence[str] = ()
    survives: Sequence[str] = ()
    if_passed: str = ""
    if_failed: str = ""
    failure: str = Status.FALSE
    story: str = ""
    headline: str = ""

    def judge(self) -> Judgement:
        """The verdict that today's records give."""
        try:
            with noting() as used:
                found = reach(self._tested) if self.tests else RULES[self.name]()
        except NotRun as reason:
            return Judgement(Status.NOT_RUN.value, str(reason), [])
        found.reduced = not found.any_size and any(run.reduced for run in used)
        return Judgement(str(found), found.evidence, used, found)

    def _tested(self, found: Verdict) -> Status:
        (failed, tested), (broken, tried) = _failures(self.tests), _failures(self.survives)
        found["Exact tests on small problems"] = f"{failed:,} of {tested:,} fail"
        if count := len(self.survives):
            what = "the statement" if count == 1 else f"all {count} statements"
            found[f"Tests of {what} that we prove instead"] = f"{broken:,} of {tried:,} fail"
        if broken:
            found.qualifier = "our repair fails"
            return Status.UNDECIDED
        found.qualifier = self.if_failed if failed else self.if_passed
        return Status(self.failure) if failed else Status.HOLDS


def all_claims() -> list[Claim]:
    entries = tomllib.loads((SOURCE / "book/results/claims.toml").read_text(encoding="utf-8"))
    return [Claim(name, **entry) for name, entry in entries.items()]
