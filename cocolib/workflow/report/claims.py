"""Claims, each of which is judged against the records by a rule that stands beside its words."""

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field

from cocolib.workflow import catalogue, pages
from cocolib.workflow.report.verdicts import NotRun, Status, Verdict, noting
from cocolib.workflow.results.records import Run

Rule = Callable[[Verdict], Status]
"""Reads records, adds its evidence to the verdict that it is given, and returns the status."""


@dataclass(frozen=True)
class Judgement:
    """A verdict as text and as `data`, with the records that it rests on."""

    verdict: str
    evidence: str
    records: list[Run]
    data: Verdict = field(default_factory=Verdict)

    @property
    def size(self) -> str:
        """The size of the first record behind the claim, if its experiment counts anything."""
        if not self.records or not self.records[0].counts:
            return ""
        return dataclasses.replace(self.records[0], missing=[]).size


@dataclass(frozen=True)
class Claim:
    """Something that a paper or the book says, with the rule that judges it.

    Attributes:
        name: The label of the section that examines the claim.
        title: Where it is made, such as "Table 1", or "Ours".
        says: The claim in words.
        expected: The verdict that the chapter's prose was written for. It is never shown: a test
            fails if the records give another.
        rule: What reaches the verdict.
        story: For a claim on the first page, its group there.
        headline: For a claim on the first page, its plainer words.
        chapter: Filled in by `of_chapter`, from the module that holds the claim.
    """

    name: str
    _: KW_ONLY
    title: str
    says: str
    expected: str
    rule: Rule
    story: str = ""
    headline: str = ""
    chapter: str = ""

    def judge(self) -> Judgement:
        """The verdict that today's records give."""
        found = Verdict()
        try:
            with noting() as used:
                found.status = self.rule(found)
        except NotRun as reason:
            return Judgement(Status.NOT_RUN.value, str(reason), [])
        found.reduced = not found.any_size and any(run.reduced for run in used)
        return Judgement(str(found), found.evidence, used, found)


def claim(
    name: str, *, title: str, says: str, expected: str, story: str = "", headline: str = ""
) -> Callable[[Rule], Claim]:
    """Make the decorated function the rule of a `Claim` with these fields.

    >>> @claim("sum", title="Ours", says="two and two make four", expected="holds")
    ... def judge_sum(found):
    ...     found["The sum"] = 2 + 2
    ...     return Status.HOLDS
    >>> judge_sum.judge().evidence
    'The sum: 4.'
    """

    def with_rule(rule: Rule) -> Claim:
        return Claim(
            name,
            title=title,
            says=says,
            expected=expected,
            rule=rule,
            story=story,
            headline=headline,
        )

    return with_rule


def of_chapter(chapter: str) -> list[Claim]:
    """The claims of a chapter such as ``theory/bounds``, in the order of their source."""
    found = []
    for module in catalogue.modules(chapter):
        for value in vars(module).values():
            if isinstance(value, Claim):
                found.append(dataclasses.replace(value, chapter=chapter))
    return found


def all_claims() -> list[Claim]:
    """Every claim, in the order of the book's contents."""
    found: dict[str, Claim] = {}
    for chapter in pages.contents():
        for each in of_chapter(chapter):
            if each.name in found:
                first = found[each.name].chapter
                raise ValueError(f"Two claims are named {each.name}, in {first} and {chapter}.")
            found[each.name] = each
    return list(found.values())
