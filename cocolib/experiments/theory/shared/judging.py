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
        survives: Those that the book proves in its place. If one fails, the claim is undecided.
        if_passed: The verdict's qualifier if no test fails.
        if_failed: The verdict's qualifier if one does.
        failure: The status if one does.
    """

    tests: Sequence[str]
    survives: Sequence[str] = ()
    if_passed: str = ""
    if_failed: str = ""
    failure: Status = Status.FALSE

    def __call__(self, found: Verdict) -> Status:
        """Add the counts of failures to the verdict, and return its status."""
        failed, tested = _failed_and_tested(self.tests)
        found["Exact tests on small problems"] = f"{failed:,} of {tested:,} fail"
        found.states_size = True

        broken, tried = _failed_and_tested(self.survives)
        if self.survives:
            count = len(self.survives)
            what = "the statement" if count == 1 else f"all {count} statements"
            found[f"Tests of {what} that we prove instead"] = f"{broken:,} of {tried:,} fail"
        if broken:
            found.qualifier = "our repair fails"
            return Status.UNDECIDED

        found.qualifier = self.if_failed if failed else self.if_passed
        return self.failure if failed else Status.HOLDS
