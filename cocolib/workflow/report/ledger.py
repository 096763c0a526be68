"""Verdicts on the page: a card beside the evidence, and tables that link to the cards.

Each is displayed as HTML, and as LaTeX for the PDF.
"""

import html
from collections.abc import Sequence
from typing import NamedTuple

from IPython.display import display

from cocolib.workflow import pages
from cocolib.workflow.report import latex
from cocolib.workflow.report.claims import Claim, Judgement
from cocolib.workflow.report.verdicts import SIZE, Status


class _Look(NamedTuple):
    """A status's sign, for readers who cannot tell its colour, and a colour that white reads on."""

    sign: str
    colour: str


_FOR = _Look("✓", "#00704f")
_AGAINST = _Look("✗", "#b3401a")
_LOOKS = {
    Status.HOLDS: _FOR,
    Status.REPRODUCED: _FOR,
    Status.FALSE: _AGAINST,
    Status.NOT_REPRODUCED: _AGAINST,
    Status.MIXED: _Look("±", "#8a6100"),
    Status.UNDECIDED: _Look("?", "#3c6390"),
    Status.NOT_RUN: _Look("–", "#666"),
}

_BADGE_STYLE = "color:#fff;padding:0.05em 0.5em;border-radius:0.8em;white-space:nowrap"
_CARD_STYLE = "padding:0.1rem 0.8rem;margin:0.7rem 0"
_LIST_STYLE = "margin:0.3rem 0;padding-left:1.2rem;font-size:0.9em"
_CELL_STYLE = "text-align:left;vertical-align:top;padding:0.35rem 0.5rem"

_LATEX_TABLE_START = (
    r"\begin{longtable}{"
    r">{\raggedright\arraybackslash}p{0.62\linewidth}"
    r">{\raggedright\arraybackslash}p{0.3\linewidth}}"
    r"\toprule Claim & Verdict \\ \midrule\endhead"
)
_LATEX_TABLE_END = r"\bottomrule\end{longtable}"


def _badge(found: Judgement) -> str:
    """The HTML of a verdict: its status in colour, and then any reservations."""
    status = found.data.status
    look = _LOOKS[status]
    words = f"<span aria-hidden='true'>{look.sign}</span> {status}"
    badge = f"<b class='coco-status' style='background:{look.colour};{_BADGE_STYLE}'>{words}</b>"
    return badge + html.escape(found.data.reservations)


def _evidence(found: Judgement) -> list[str]:
    """The lines of a card: the labelled values or the reason that there are none, and the size."""
    values = found.data.values
    lines = [f"{label}: {value}" for label, value in values.items()] or [found.evidence]
    states_size = found.data.states_size or SIZE in values
    if found.size and not states_size:
        lines.append(f"{SIZE}: {found.size}")
    return [line.replace("`", "") for line in lines if line]


def _statement(claim: Claim) -> str:
    return f"{claim.title}: {claim.says}."


def _html_card(claim: Claim, found: Judgement) -> str:
    style = f"border-left:4px solid {_LOOKS[found.data.status].colour};{_CARD_STYLE}"
    items = "".join(f"<li>{html.escape(line)}</li>" for line in _evidence(found))
    return (
        f"<div class='coco-claim' data-claim='{claim.name}' style='{style}'>"
        f"{html.escape(_statement(claim))} {_badge(found)}"
        f"<ul style='{_LIST_STYLE}'>{items}</ul></div>"
    )


def _latex_card(claim: Claim, found: Judgement) -> str:
    parts = [latex.escape(_statement(claim)), rf"\textbf{{{latex.escape(found.verdict)}.}}"]
    parts += [rf"\newline{{\small {latex.escape(line)}}}" for line in _evidence(found)]
    return rf"\begin{{quote}}{' '.join(parts)}\end{{quote}}"


def cards(claims: Sequence[Claim]) -> None:
    """Show each claim with its verdict and its labelled numbers."""
    page = []
    printed = []
    for claim in claims:
        found = claim.judge()
        page.append(_html_card(claim, found))
        printed.append(_latex_card(claim, found))
    display({"text/html": "".join(page), "text/latex": "\n".join(printed)}, raw=True)


def _html_row(tag: str, *cells: str) -> str:
    parts = [f"<{tag} style='{_CELL_STYLE}'>{cell}</{tag}>" for cell in cells]
    return f"<tr>{''.join(parts)}</tr>"


def table(claims: Sequence[Claim], start: str, *, headlines: bool = False) -> None:
    """Show a row for each claim, with its verdict and a link to its section.

    Args:
        claims: The claims, in the order to show them.
        start: The page that the table is on, from which the links start.
        headlines: Whether to use the claims' plainer words.
    """
    rows = []
    printed = [_LATEX_TABLE_START]
    for claim in claims:
        found = claim.judge()
        linked = claim.headline if headlines else claim.title
        rest = "" if headlines else f": {claim.says}"

        address = pages.link(start, *pages.labels()[claim.name])
        link = f'<a href="{address}">{html.escape(linked)}</a>'
        rows.append(_html_row("td", link + html.escape(rest), _badge(found)))

        target = rf"\detokenize{{book/{claim.chapter}:{claim.name}}}"
        link = rf"\hyperref[{target}]{{{latex.escape(linked)}}}"
        printed.append(rf"{link}{latex.escape(rest)} & {latex.escape(found.verdict)} \\")
    printed.append(_LATEX_TABLE_END)

    head = _html_row("th", "Claim", "Verdict")
    page = f"<table class='coco-ledger'><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>"
    display({"text/html": page, "text/latex": "\n".join(printed)}, raw=True)
