"""The rule for a claim that is tested exactly on small problems."""

from collections.abc import Sequence
from dataclasses import dataclass

from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, whole_record


def _failed_and_tested(statements: Sequence[str]) -> tuple[int, int]:
    """How many recorded tests of these statements fail, and how many there are."""
    rows = whole_record("statements").table
    absent = set(statements) - set(rows.statement)
    if absent:
        raise NotRun(f"The record has no test of {', '.join(sorted(absent))}.")
    rows = rows[rows.statement.isin(statements)]
    return int(rows.failed.sum()), int(rows.tested.sum())


@dataclass(frozen=True, kw_only=True)
class ExactTests:
    """A claim holds if the record of the experiment `statements` has no failure of its tests.

    Attributes:
        tests: The statements of `cocolib.exact` that make up the claim.
        repairs: Those that the book proves in its place. If one fails, the claim is undecided.
        note_if_upheld: The verdict's qualifier if no test fails.
        note_if_refuted: The verdict's qualifier if one does.
        status_if_refuted: The status if one does.
    """

    tests: Sequence[str]
    repairs: Sequence[str] = ()
    note_if_upheld: str = ""
    note_if_refuted: str = ""
    status_if_refuted: Status = Status.FALSE

    def __call__(self, found: Verdict) -> Status:
        """Add the counts of failures to the verdict, and return its status."""
        failed, tested = _failed_and_tested(self.tests)
        found["Exact tests on small problems"] = f"{failed:,} of {tested:,} fail"
        found.states_size = True

        broken, tried = _failed_and_tested(self.repairs)
        if self.repairs:
            count = len(self.repairs)
            what = "the statement" if count == 1 else f"all {count} statements"
            found[f"Tests of {what} that we prove instead"] = f"{broken:,} of {tried:,} fail"
        if broken:
            found.qualifier = "our repair fails"
            return Status.UNDECIDED

        found.qualifier = self.note_if_refuted if failed else self.note_if_upheld
        return self.status_if_refuted if failed else Status.HOLDS
