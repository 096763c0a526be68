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
from cocolib.workflow.report import claims, latex, ledger, outputs, rendering, sliders
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import resolve
from cocolib.workflow.results.records import Run

_MARKUP = re.compile(r"""[\\`*_{}\[\]<>#!|~$&%@:"'+-]|(?<=\d)[.)](?= )""")


def text(markdown: str) -> None:
    """Prose that holds computed numbers."""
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


def _flat(frame: pd.DataFrame) -> pd.DataFrame:
    """With one row of headings, and the index as columns unless it only numbers the rows."""
    heads = [", ".join(map(str, h)) if isinstance(h, tuple) else str(h) for h in frame.columns]
    frame = frame.set_axis(heads, axis="columns")
    if isinstance(frame.index, pd.RangeIndex):
        return frame
    names = [str(name or "") for name in frame.index.names]
    index = frame.index.to_frame(index=False).set_axis(names, axis="columns")
    return pd.concat([index.astype(str), frame.reset_index(drop=True)], axis="columns")


def _csv(rows: pd.DataFrame) -> dict[str, bytes]:
    return {"csv": rows.to_csv(index=False).encode()} if len(rows) else {}


def table(rows: Any, caption: str = "", *, digits: int = 3) -> None:
    """A DataFrame, or anything that makes one. A plain numbered index is left out."""

    def written(value: Any) -> str:
        if pd.isna(value) is True:
            return "–"
        return f"{value:.{digits}f}" if pd.api.types.is_float(value) else str(value)

    frame = _flat(pd.DataFrame(rows))
    cells = frame.astype(object).map(written)
    whole = cells.to_html(index=False, border=0, justify="left").replace(" ± ", "&nbsp;±&nbsp;")
    block = f"<div class='coco-table' style='overflow-x:auto'>{whole}</div>"
    outputs.framed("table", block, caption, _csv(frame) | {"tex": latex.tabular(cells).encode()})


def download(rows: pd.DataFrame, file: str, words: str) -> None:
    """A link that saves a table as CSV."""
    source = outputs.data_link(rows.to_csv(index=False).encode(), "csv")
    display(HTML(f'<p><a download="{file}" href="{source}">{html.escape(words)}</a></p>'))


def _image(picture: Figure, alt: str, *, kept: bool) -> tuple[str, dict[str, bytes]]:
    """Its HTML, and if it is to be `kept` its files. The figure is left laid out for a phone."""
    contents = {"svg": rendering.file(picture, "svg")}
    if kept:
        contents["pdf"] = rendering.file(picture, "pdf")
    wide, phone = outputs.data_link(rendering.themed(contents["svg"]), "svg"), ""
    if not watched() and rendering.narrowed(picture):
        source = outputs.data_link(rendering.themed(rendering.file(picture, "svg")), "svg")
        phone = f'<source media="(max-width: 600px)" srcset="{source}">'
    image = f'<img src="{wide}" alt="{html.escape(alt)}" style="width:100%;max-width:48rem">'
    return f"<picture>{phone}{image}</picture>", contents


def figure(picture: Figure, caption: str, *, alt: str, data: Any = None) -> None:
    """A figure, with a caption that states the finding and alt text that describes the picture.

    Its CSV has the lines, points and bars that it draws, or else the table `data`.
    """
    rows = rendering.numbers(picture) if data is None else _flat(pd.DataFrame(data))
    image, contents = _image(picture, alt, kept=True)
    outputs.framed("figure", image, caption, _csv(rows) | contents)


def slider(
    name: str, frames: Mapping[str, Figure], caption: str, *, alt: str, start: str | None = None
) -> None:
    """A slider over figures drawn in advance. `start` is the frame shown first, and in print."""
    _frames(name, frames, caption, alt, start or next(iter(frames)))


def _frames(
    name: str, frames: Mapping[str, Figure], caption: str, alt: str, start: str, extra: str = ""
) -> None:
    rows = pd.concat(rendering.numbers(f).assign(**{name: key}) for key, f in frames.items())
    drawn = {k: _image(f, f"{alt} ({name}: {k})", kept=k == start) for k, f in frames.items()}
    body = sliders.over_frames(name, {key: image for key, (image, _) in drawn.items()}, start)
    contents = _csv(rows) | drawn[start][1]
    outputs.framed("figure", extra + body, caption, contents, frame=f"{name}: {start}")


def explorer(
    draw: Callable[..., Figure],
    caption: str,
    *,
    alt: str,
    frames: Sequence[Any],
    controls: Mapping[str, Any],
) -> None:
    """A figure whose sliders compute where there is a kernel, and keep their frames elsewhere.

    `controls` has, for each argument of `draw` to vary, a list or a tuple (least, most, step).
    `frames` are values of the first. Each control starts at the argument's default.
    """
    first = next(iter(controls))
    start = inspect.signature(draw).parameters[first].default
    values = list(frames) if start in frames else sorted([start, *frames])
    keys = [f"{value:g}" if isinstance(value, float) else str(value) for value in values]
    drawn = {key: draw(**{first: value}) for key, value in zip(keys, values, strict=True)}
    extra = sliders.TAKE_TURNS if watched() else ""
    _frames(first.replace("_", " "), drawn, caption, alt, keys[values.index(start)], extra)
    if watched():
        sliders.live(draw, controls, lambda picture: figure(picture, caption, alt=alt))


def runs(run: Run) -> Iterator[tuple[str, Run]]:
    """The recorded runs, largest first, and then this one: each with a label, to draw alike."""
    found = [each for paper in (True, False) if (each := records.load(run.experiment, paper=paper))]
    for recorded in found:
        yield f"Recorded run ({recorded.size})", recorded
    if not found:
        text("*This experiment has no recorded run.*")
    if "diverged" in run.table and (count := run.table.diverged.sum()):
        text(f"**{count} of this chapter's {len(run.units)} runs diverged.** Try a smaller `lr`.")
        if count == len(run.units):
            return
    yield f"This run ({run.size})", run


def opening(shown: Sequence[tuple[str, Run]]) -> list[tuple[str, Run]]:
    """Those of `runs` to draw at the top: the first, and before it this run if it was edited."""
    (label, run), anywhere = shown[-1], {"device": ""}
    usual = [store.fields(resolve(run.experiment, name, {})) for name in ("smoke", "quick")]
    edited = run.parameters | anywhere not in [each | anywhere for each in usual]
    if edited and len(shown) > 1 and label.startswith("This run"):
        return [shown[-1], shown[0]]
    return [shown[0]]


def verdict(*names: str) -> None:
    """These claims, each with its verdict and the numbers behind it."""
    known = {claim.name: claim for claim in claims.all_claims()}
    ledger.cards([known[choice("claim", name, known)] for name in names])


def verdicts(chapter: str | None = None, *, part: str = "") -> None:
    """The verdicts on a chapter's claims, or on those of a `part` of the book."""
    listed = [claim for claim in claims.all_claims() if chapter in (None, claim.chapter)]
    ledger.table([claim for claim in listed if claim.chapter.startswith(part)], chapter or "index")


def headlines(story: str) -> None:
    """For the first page, the claims that carry one part of the story."""
    listed = [claim for claim in claims.all_claims() if claim.story == story]
    ledger.table(listed, "index", headlines=True)
