"""Outputs that look the same in JupyterLab and on the site, and need no kernel once made."""

import html
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from cocolib.core.checks import choice
from cocolib.core.progress import watched
from cocolib.workflow.report import claims, latex, ledger, outputs, rendering, sliders, spreadsheet
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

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
    return ", ".join(map(str, column)) if isinstance(column, tuple) else str(column)


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """The table with one row of headings, and its index as columns unless that only counts rows."""
    frame = frame.set_axis([_heading(column) for column in frame.columns], axis="columns")
    if isinstance(frame.index, pd.RangeIndex):
        return frame
    names = [str(name or "") for name in frame.index.names]
    index = frame.index.to_frame(index=False).set_axis(names, axis="columns")
    return pd.concat([index.astype(str), frame.reset_index(drop=True)], axis="columns")


def _csv(rows: pd.DataFrame) -> dict[str, bytes]:
    """The rows as a file, under its extension. No rows give no file."""
    return {"csv": spreadsheet.to_csv(rows)} if len(rows) else {}


def table(rows: Any, caption: str = "", *, digits: int = 3) -> None:
    """Show a DataFrame, or anything that makes one. A plain numbered index is left out."""

    def written(value: Any) -> str:
        if pd.isna(value) is True:  # a cell that holds a list gives an array
            return "–"
        return f"{value:.{digits}f}" if pd.api.types.is_float(value) else str(value)

    frame = _flat(pd.DataFrame(rows))
    cells = frame.astype(object).map(written)
    markup = cells.to_html(index=False, border=0, justify="left")
    markup = markup.replace(" ± ", "&nbsp;±&nbsp;")
    body = f"<div class='coco-table' style='overflow-x:auto'>{markup}</div>"
    files = _csv(frame) | {"tex": latex.tabular(cells).encode()}
    outputs.framed("table", body, caption, files)


def download(rows: pd.DataFrame, file: str, words: str) -> None:
    """Show a link that saves a table as CSV."""
    source = outputs.data_link(spreadsheet.to_csv(rows), "csv")
    link = f'<a download="{html.escape(file)}" href="{source}">{html.escape(words)}</a>'
    display(HTML(f"<p>{link}</p>"))


def _image(picture: Figure, alt: str, *, with_pdf: bool) -> tuple[str, dict[str, bytes]]:
    """A figure's HTML and its files. For the site, it is left laid out for a phone."""
    files = {"svg": rendering.file(picture, "svg")}
    if with_pdf:
        files["pdf"] = rendering.file(picture, "pdf")
    wide = outputs.data_link(rendering.themed(files["svg"]), "svg")
    markup = f'<img src="{wide}" alt="{html.escape(alt)}" style="width:100%;max-width:48rem">'
    if not watched() and rendering.narrowed(picture):
        narrow = outputs.data_link(rendering.themed(rendering.file(picture, "svg")), "svg")
        markup = f'<source media="(max-width: 600px)" srcset="{narrow}">{markup}'
    return f"<picture>{markup}</picture>", files


def figure(picture: Figure, caption: str, *, alt: str, data: Any = None) -> None:
    """Show a figure, with a caption that states the finding and alt text that describes it.

    Its CSV has the lines, points and bars that it draws, or else the table `data`.
    """
    rows = rendering.numbers(picture) if data is None else _flat(pd.DataFrame(data))
    image, files = _image(picture, alt, with_pdf=True)
    outputs.framed("figure", image, caption, _csv(rows) | files)


def slider(
    name: str, frames: Mapping[str, Figure], caption: str, *, alt: str, start: str | None = None
) -> None:
    """Show a slider over figures drawn in advance. `start` is the first shown, and is printed."""
    _frames(name, frames, caption, alt, start or next(iter(frames)))


def _frames(
    name: str, frames: Mapping[str, Figure], caption: str, alt: str, start: str, style: str = ""
) -> None:
    """Show a slider whose files are the numbers of every frame and the picture of the first."""
    numbers = [rendering.numbers(picture).assign(**{name: key}) for key, picture in frames.items()]
    files = _csv(pd.concat(numbers))
    images = {}
    for key, picture in frames.items():
        images[key], own_files = _image(picture, f"{alt} ({name}: {key})", with_pdf=key == start)
        if key == start:
            files |= own_files
    body = style + sliders.over_frames(name, images, start)
    outputs.framed("figure", body, caption, files, frame=f"{name}: {start}")


def explorer(
    draw: Callable[..., Figure],
    caption: str,
    *,
    alt: str,
    frames: Sequence[Any],
    controls: Mapping[str, Any],
) -> None:
    """Show a figure whose sliders compute where there is a kernel, and keep frames elsewhere.

    Args:
        draw: Makes the figure. Each control starts at its argument's default.
        caption: The finding.
        alt: A description of the picture.
        frames: The values of the first control to draw in advance.
        controls: For each argument of `draw` to vary, a list or a tuple (least, most, step).
    """

    def key(value: Any) -> str:
        return f"{value:g}" if isinstance(value, float) else str(value)

    argument = next(iter(controls))
    start = inspect.signature(draw).parameters[argument].default
    values = list(frames) if start in frames else sorted([start, *frames])
    drawn = {key(value): draw(**{argument: value}) for value in values}
    style = sliders.FRAMES_OR_LIVE if watched() else ""
    _frames(argument.replace("_", " "), drawn, caption, alt, key(start), style)
    if watched():
        sliders.live(draw, controls, lambda picture: figure(picture, caption, alt=alt))


def runs(run: Run) -> Iterator[tuple[str, Run]]:
    """The recorded runs, largest first, and then this one: each with a label, to draw alike."""
    loaded = [records.load(run.experiment, paper=paper) for paper in (True, False)]
    recorded = [each for each in loaded if each is not None]
    for each in recorded:
        yield f"Recorded run ({each.size})", each
    if not recorded:
        text("*This experiment has no recorded run.*")

    diverged = run.table.diverged.sum() if "diverged" in run.table else 0
    if diverged:
        total = len(run.units)
        text(f"**{diverged} of this chapter's {total} runs diverged.** Try a smaller `lr`.")
        if diverged == total:
            return
    yield f"This run ({run.size})", run


def unedited_presets() -> tuple[str, ...]:
    """The presets that are no choice of the reader's. A build may also use ``smoke``."""
    return ("quick",) if watched() else ("quick", "smoke")


def _is_edited(run: Run) -> bool:
    """Whether the reader chose anything about this run, other than its device."""
    any_device = {"device": ""}
    defaults = [store.fields(resolve(run.experiment, name, {})) for name in unedited_presets()]
    return all(run.parameters | any_device != default | any_device for default in defaults)


def opening(shown: Sequence[tuple[str, Run]]) -> list[tuple[str, Run]]:
    """Those of `runs` to draw at the top: the first, and before it this run if it was edited."""
    label, run = shown[-1]
    if len(shown) > 1 and label.startswith("This run") and _is_edited(run):
        return [shown[-1], shown[0]]
    return [shown[0]]


def verdict(*names: str) -> None:
    """Show these claims, each with its verdict and the numbers behind it."""
    known = {claim.name: claim for claim in claims.all_claims()}
    ledger.cards([known[choice("claim", name, known)] for name in names])


def verdicts(chapter: str | None = None, *, part: str = "") -> None:
    """Show the verdicts on a chapter's claims, or on those of a `part` of the book."""
    listed = [claim for claim in claims.all_claims() if chapter in (None, claim.chapter)]
    ledger.table([claim for claim in listed if claim.chapter.startswith(part)], chapter or "index")


def headlines(story: str) -> None:
    """Show, for the first page, the claims that carry one part of the story."""
    listed = [claim for claim in claims.all_claims() if claim.story == story]
    ledger.table(listed, "index", headlines=True)
