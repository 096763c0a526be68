"""Verdicts on the page: a card beside the evidence, and tables that link to the cards."""

import html
from collections.abc import Sequence

from IPython.display import display

from cocolib.workflow import pages
from cocolib.workflow.report import latex
from cocolib.workflow.report.claims import Claim, Judgement
from cocolib.workflow.report.verdicts import Status

_FOR, _AGAINST = ("✓", "#00704f"), ("✗", "#b3401a")
_LOOKS = {  # a sign and a word go with each colour, and white reads on all of them
    Status.HOLDS: _FOR,
    Status.REPRODUCED: _FOR,
    Status.FALSE: _AGAINST,
    Status.NOT_REPRODUCED: _AGAINST,
    Status.MIXED: ("±", "#8a6100"),
    Status.UNDECIDED: ("?", "#3c6390"),
    Status.NOT_RUN: ("–", "#666"),
}
_CELL = "text-align:left;vertical-align:top;padding:0.35rem 0.5rem"


def _badge(found: Judgement) -> str:
    status, (sign, colour) = found.data.status.value, _LOOKS[found.data.status]
    look = f"background:{colour};color:#fff;padding:0.05em 0.5em;border-radius:0.8em"
    words = f"<span aria-hidden='true'>{sign}</span> {status}"
    rest = html.escape(found.verdict.removeprefix(status))
    return f"<b class='coco-status' style='{look};white-space:nowrap'>{words}</b>{rest}"


def _evidence(found: Judgement) -> list[str]:
    lines = [f"{label}: {value}" for label, value in found.data.values.items()]
    said = found.data.states_size or "Size" in found.data.values
    size = [f"Size: {found.size}"] if found.size and not said else []
    return [line.replace("`", "") for line in (lines or [found.evidence]) + size if line]


def cards(claims: Sequence[Claim]) -> None:
    """Each claim with its verdict and its labelled numbers."""
    page, printed = [], []
    for claim in claims:
        found, says = claim.judge(), f"{claim.title}: {claim.says}."
        lines, colour = _evidence(found), _LOOKS[found.data.status][1]
        look = f"border-left:4px solid {colour};padding:0.1rem 0.8rem;margin:0.7rem 0"
        items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
        page.append(
            f"<div class='coco-claim' data-claim='{claim.name}' style='{look}'>"
            f"{html.escape(says)} {_badge(found)}"
            f"<ul style='margin:0.3rem 0;padding-left:1.2rem;font-size:0.9em'>{items}</ul></div>"
        )
        words = [latex.escape(says), rf"\textbf{{{latex.escape(found.verdict)}.}}"]
        below = [rf"\newline{{\small {latex.escape(line)}}}" for line in lines]
        printed.append(rf"\begin{{quote}}{' '.join(words + below)}\end{{quote}}")
    display({"text/html": "".join(page), "text/latex": "\n".join(printed)}, raw=True)


def table(claims: Sequence[Claim], start: str, *, headlines: bool = False) -> None:
    """A row for each claim, linked from the page `start`. `headlines` uses the plainer words."""
    rows, printed = [], []
    for claim in claims:
        found, href = claim.judge(), pages.link(start, *pages.labels()[claim.name])
        linked, rest = (claim.headline, "") if headlines else (claim.title, f": {claim.says}")
        what = f'<a href="{href}">{html.escape(linked)}</a>{html.escape(rest)}'
        cells = (f"<td style='{_CELL}'>{cell}</td>" for cell in (what, _badge(found)))
        rows.append(f"<tr>{''.join(cells)}</tr>")
        target = rf"\hyperref[\detokenize{{book/{claim.chapter}:{claim.name}}}]"
        words = f"{target}{{{latex.escape(linked)}}}{latex.escape(rest)}"
        printed.append(rf"{words} & {latex.escape(found.verdict)} \\")
    head = "".join(f"<th style='{_CELL}'>{name}</th>" for name in ("Claim", "Verdict"))
    parts = f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>"
    page = f"<table class='coco-ledger'>{parts}</table>"
    widths = (rf">{{\raggedright\arraybackslash}}p{{{share}\linewidth}}" for share in (0.62, 0.3))
    top = rf"\begin{{longtable}}{{{''.join(widths)}}}\toprule Claim & Verdict \\ \midrule\endhead"
    whole = "\n".join([top, *printed, r"\bottomrule\end{longtable}"])
    display({"text/html": page, "text/latex": whole}, raw=True)
