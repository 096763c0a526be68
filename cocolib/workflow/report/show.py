"""Outputs that look the same in JupyterLab and on the site, and need no kernel once made."""

import dataclasses
import html
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from cocolib.core.checks import choice
from cocolib.core.progress import watched
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import (
    claims,
    latex,
    ledger,
    names,
    outputs,
    rendering,
    sliders,
    spreadsheet,
)
from cocolib.workflow.report.destination import Destination, destination
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.outputs import Facts
from cocolib.workflow.report.shown import Results, Shown

Runs = Shown | Sequence[Shown]

_MARKUP = re.compile(r"""[\\`*_{}\[\]<>#!|~$&%@:"'+-]|(?<=\d)[.)](?= )""")


def text(markdown: str) -> None:
    """Show prose that holds computed numbers. Pass a user's words through `literal`."""
    display(Markdown(markdown))


def literal(text: object) -> str:
    """A user's name or message, as Markdown that shows it letter for letter on one line.

    Punctuation becomes character references, which neither Markdown nor HTML reads as markup.
    The result belongs in running text, and not between backticks.

    >>> literal("<b>`net`")
    '&#60;b&#62;&#96;net&#96;'
    """
    one_line = " ".join(str(text).splitlines())
    escaped = _MARKUP.sub(lambda mark: f"&#{ord(mark[0])};", one_line)
    if "$" in one_line or "\\" in one_line:  # MathJax reads the finished page, but skips code
        return f"<code>{escaped}</code>"
    return escaped


def _heading(column: Any) -> str:
    """A column's name on one line, however many levels it has."""
    return ", ".join(map(str, column)) if isinstance(column, tuple) else str(column)


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with one row of headings, and its index as columns unless that only counts rows."""
    frame = frame.set_axis([_heading(column) for column in frame.columns], axis="columns")
    if frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index):
        return frame.reset_index(drop=True)
    names = [str(name or "") for name in frame.index.names]
    index = frame.index.to_frame(index=False).set_axis(names, axis="columns")
    return pd.concat([index.astype(str), frame.reset_index(drop=True)], axis="columns")


def _csv(data: Any, run: Runs) -> dict[str, bytes]:
    """A tidy table as a file, under its extension. No rows give no file."""
    rows = _flat(pd.DataFrame(data))
    if rows.empty:
        return {}
    runs = _listed(run)
    origins = {each.origin.value for each in runs}
    if "source" not in rows and len(origins) == 1:
        rows.insert(0, "source", origins.pop())
    return {"csv": spreadsheet.to_csv(names.with_labels(rows))}


def _listed(run: Runs) -> list[Shown]:
    return [run] if isinstance(run, Shown) else list(run)


def _facts(kind: str, caption: str, run: Runs, item: Item | None, **others: Any) -> Facts:
    """What an output says about itself. It is the user's own if any of its runs is."""
    facts = Facts(kind, caption, item=item.name if item else "", **others)
    runs = _listed(run)
    if not runs:
        return facts
    leading = next((each for each in runs if each.is_own), runs[0])
    return dataclasses.replace(
        facts,
        title="; ".join(dict.fromkeys(each.label for each in runs)),
        origin=leading.origin.value,
        preset=leading.preset,
        command="\n".join(each.command for each in runs if each.command),
        folded=all(each.folded for each in runs),
    )


def table(
    rows: Any,
    caption: str = "",
    *,
    digits: int = 3,
    data: Any = None,
    run: Runs = (),
    item: Item | None = None,
) -> None:
    """Show a table, with its CSV and its LaTeX.

    Args:
        rows: A DataFrame, or anything that makes one. A plain numbered index is left out.
        caption: The finding, and the key to any signs in the cells.
        digits: The decimals to show of each float.
        data: The tidy table of its numbers, which is its CSV. By default that is `rows`.
        run: The run that it shows, or several. It gets their labels as its title.
        item: The paper's table or figure that it is, under whose name it is exported.
    """

    def written(value: Any) -> str:
        if pd.isna(value) is True:  # a cell that holds a list gives an array
            return "–"
        return f"{value:.{digits}f}" if pd.api.types.is_float(value) else str(value)

    frame = _flat(pd.DataFrame(rows))
    cells = frame.astype(object).map(written)
    markup = cells.to_html(index=False, border=0, justify="left")
    markup = markup.replace(" ± ", "&nbsp;±&nbsp;")
    body = f"<div class='coco-table' style='overflow-x:auto'>{markup}</div>"
    facts = _facts("table", caption, run, item, tabular=latex.tabular(cells))
    files = _csv(frame if data is None else data, run)
    files["tex"] = latex.table(facts.tabular, facts.titled_caption, facts.item).encode()
    outputs.framed(body, facts, files)


def download(rows: pd.DataFrame, file: str, words: str) -> None:
    """Show a link that saves a table as CSV."""
    source = outputs.data_link(spreadsheet.to_csv(rows), "csv")
    link = f'<a download="{html.escape(file)}" href="{source}">{html.escape(words)}</a>'
    display(HTML(f"<p>{link}</p>"))


def _image(picture: Figure, alt: str, *, with_pdf: bool) -> tuple[str, dict[str, bytes]]:
    """A figure's HTML and its files. For the site, it is left laid out for a phone."""
    files = {"svg": rendering.file(picture, "svg")}
    if with_pdf and destination() is not Destination.SWEEP:
        files["pdf"] = rendering.file(picture, "pdf")
    wide = outputs.data_link(rendering.themed(files["svg"]), "svg")
    markup = f'<img src="{wide}" alt="{html.escape(alt)}" style="width:100%;max-width:48rem">'
    if destination() is Destination.SITE and rendering.narrowed(picture):
        narrow = outputs.data_link(rendering.themed(rendering.file(picture, "svg")), "svg")
        markup = f'<source media="(max-width: 600px)" srcset="{narrow}">{markup}'
    return f"<picture>{markup}</picture>", files


def figure(
    picture: Figure,
    caption: str,
    *,
    alt: str,
    data: Any = None,
    run: Runs = (),
    item: Item | None = None,
) -> None:
    """Show a figure, with its CSV, SVG and PDF.

    Args:
        picture: A Matplotlib figure.
        caption: The finding.
        alt: A description of the picture.
        data: The tidy table that it was drawn from, which is its CSV. Without one it has no CSV.
        run: The run that it shows, or several. It gets their labels as its title.
        item: The paper's table or figure that it is, under whose name it is exported.
    """
    image, files = _image(picture, alt, with_pdf=True)
    outputs.framed(image, _facts("figure", caption, run, item), _csv(data, run) | files)


def slider(
    name: str,
    frames: Mapping[str, Figure],
    caption: str,
    *,
    alt: str,
    start: str | None = None,
    data: Any = None,
    run: Runs = (),
    item: Item | None = None,
) -> None:
    """Show a slider over figures drawn in advance. `start` is the first shown, and is printed.

    `data` is the tidy table of all the frames. The other arguments are those of `figure`.
    """
    start = start or next(iter(frames))
    body, files = _frames(name, frames, alt, start)
    facts = _facts("figure", caption, run, item, frame=f"{name}: {start}")
    outputs.framed(body, facts, _csv(data, run) | files)


def _frames(
    name: str, frames: Mapping[str, Figure], alt: str, start: str
) -> tuple[str, dict[str, bytes]]:
    """A slider's HTML, and the files of its frame `start`."""
    if destination() in (Destination.FILES, Destination.SWEEP):  # where nobody moves it
        frames = {start: frames[start]}
    images = {}
    files = {}
    for key, picture in frames.items():
        images[key], files[key] = _image(picture, f"{alt} ({name}: {key})", with_pdf=key == start)
    return sliders.over_frames(name, images, start), files[start]


def explorer(
    draw: Callable[..., Figure | tuple[Figure, Any]],
    caption: str,
    *,
    alt: str,
    frames: Sequence[Any],
    controls: Mapping[str, Any],
    run: Runs = (),
    item: Item | None = None,
) -> None:
    """Show a figure whose sliders compute where there is a kernel, and keep frames elsewhere.

    Args:
        draw: Gives the figure and the tidy table that it was drawn from, or the figure alone.
            Each control starts at its argument's default.
        caption: The finding.
        alt: A description of the picture.
        frames: The values of the first control to draw in advance. The CSV has the tables of all
            of them, with a column for each control.
        controls: For each argument of `draw` to vary, a list or a tuple (least, most, step).
        run: The run that it shows, or several.
        item: The paper's table or figure that it is.
    """
    arguments = inspect.signature(draw).parameters
    defaults = {name: arguments[name].default for name in controls}

    def drawn(**given: Any) -> tuple[Figure, pd.DataFrame]:
        result = draw(**given)
        picture, data = result if isinstance(result, tuple) else (result, None)
        rows = _flat(pd.DataFrame(data))
        settings = {name: value for name, value in (defaults | given).items() if name not in rows}
        return picture, rows.assign(**settings)

    def show_live(result: tuple[Figure, pd.DataFrame]) -> None:
        picture, rows = result
        figure(picture, caption, alt=alt, data=rows, run=run)

    argument, start = next(iter(defaults.items()))
    pictures = {}
    tables = []
    for value in frames if start in frames else sorted([start, *frames]):
        pictures[_frame_key(value)], rows = drawn(**{argument: value})
        tables.append(rows)
    name = argument.replace("_", " ")
    body, files = _frames(name, pictures, alt, _frame_key(start))
    if watched():
        body = sliders.FRAMES_OR_LIVE + body
    facts = _facts("figure", caption, run, item, frame=f"{name}: {_frame_key(start)}")
    outputs.framed(body, facts, _csv(pd.concat(tables, ignore_index=True), run) | files)
    if watched():
        sliders.live(drawn, controls, defaults, show_live)


def _frame_key(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def results(chapter: Chapter) -> Results:
    """Run a chapter's experiment, and give that run and the records in the order to show them."""
    run = chapter.run()
    names.relabel(chapter.labels)
    found = Results.of(run)
    if not found.records and destination() is not Destination.SWEEP:
        text("*This experiment has no recorded run.*")
    diverged = run.table.diverged.sum() if "diverged" in run.table else 0
    if diverged:
        text(
            f"**{diverged} of this chapter's {len(run.units)} runs diverged.** Try a smaller `lr`."
        )
    if diverged == len(run.units):
        return dataclasses.replace(found, own=None)
    return found


def _shows_verdicts() -> bool:
    """Verdicts are about the records, and are no files, so a sweep and an export judge none."""
    return destination() in (Destination.NOTEBOOK, Destination.SITE)


def verdict(*names: str) -> None:
    """Show these claims, each with its verdict and the numbers behind it."""
    if not _shows_verdicts():
        return
    known = {claim.name: claim for claim in claims.all_claims()}
    ledger.cards([known[choice("claim", name, known)] for name in names])


def verdicts(chapter: str | None = None, *, part: str = "") -> None:
    """Show the verdicts on a chapter's claims, or on those of a `part` of the book."""
    if not _shows_verdicts():
        return
    listed = [claim for claim in claims.all_claims() if chapter in (None, claim.chapter)]
    ledger.table([claim for claim in listed if claim.chapter.startswith(part)], chapter or "index")


def headlines(story: str) -> None:
    """Show, for the first page, the claims that carry one part of the story."""
    if not _shows_verdicts():
        return
    listed = [claim for claim in claims.all_claims() if claim.story == story]
    ledger.table(listed, "index", headlines=True)
