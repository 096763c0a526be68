"""What ``cocolib export`` makes of a sweep's folder: its summary, and the papers' items."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cocolib.workflow import labels
from cocolib.workflow.jupyter.export import Entry
from cocolib.workflow.report import cells, items, latex, names, rendering, spreadsheet
from cocolib.workflow.report.outputs import Facts
from cocolib.workflow.report.shown import Origin, Shown
from cocolib.workflow.sweep import overview, sweepfolder

_NUMBERS = "source", "value", "stderr", "low", "high", "published"
_SUBJECTS = ["dataset", "architecture", "model", "transform"]  # named even if they do not vary
_ERRORS_OVER = "repeated runs where there are several, and otherwise within the run"


def _csv(rows: pd.DataFrame) -> bytes:
    return spreadsheet.to_csv(names.with_labels(rows))


def _table(
    name: str, subject: str, *, csv_rows: pd.DataFrame, latex_rows: pd.DataFrame, item: str = ""
) -> Entry:
    """A table's CSV and its LaTeX. A setting that is the same in every row goes in the caption."""
    settings = latex_rows.drop(columns=list(_NUMBERS), errors="ignore").map(cells.setting)
    constant = [column for column in settings if settings[column].nunique() == 1]
    text = settings.drop(columns=constant).assign(value=cells.estimates(latex_rows))
    stated = [f"{column} = {settings[column].iloc[0]}" for column in constant if column != "kind"]
    sentences = [f"{subject}."]
    if stated:
        sentences.append(f"In every row, {', '.join(stated)}.")
    sentences.append(cells.key(latex_rows, _ERRORS_OVER))
    caption = " ".join(sentences).strip()
    source = latex.table(latex.tabular(text), caption, item)
    facts = Facts("table", caption, origin=Origin.THIS_RUN.value, item=item)
    return Entry(name, facts, {"csv": _csv(csv_rows), "tex": source.encode()})


def _summary(folder: Path, name: str, chapter: str, axes: Sequence[str]) -> list[Entry]:
    """The chapter's main result at each setting, as a table and as a figure."""
    results = sweepfolder.load_sweep(folder)
    summary = overview.summarise(results, chapter, axes)
    common = {"source": Origin.THIS_RUN.value}
    for column in results.columns.intersection(_SUBJECTS).difference(summary.settings):
        if results[column].nunique() == 1:
            common[column] = results[column].iloc[0]
    rows = summary.rows.rename(columns={"source": "unit_source"})  # a setting may have that name
    rows = rows.assign(**common)[[*common, *rows]]
    subject = f"The {summary.label}, over a sweep of {chapter}"
    picture = overview.draw(results, chapter, axes)
    pictures = {kind: rendering.file(picture, kind) for kind in ("svg", "pdf")}
    facts = Facts("figure", f"{subject}. Bars are 95% intervals.", origin=Origin.THIS_RUN.value)
    return [
        _table(name, subject, csv_rows=rows, latex_rows=rows),
        Entry(name, facts, {"csv": _csv(rows)} | pictures),
    ]


def _item(item: items.Item, name: str, runs: Sequence[Shown]) -> list[Entry]:
    """An item's rows for all the points. A table comes as LaTeX too."""
    rows = item.table(*runs).drop_duplicates()
    if rows.empty:
        return []
    subject = item.shows[0].upper() + item.shows[1:]
    if item.is_table:
        with_published = items.beside(rows, item.settings)
        return [_table(name, subject, csv_rows=rows, latex_rows=with_published, item=item.name)]
    facts = Facts("table", f"{subject}.", origin=Origin.THIS_RUN.value, item=item.name)
    return [Entry(name, facts, {"csv": _csv(rows)})]


def entries(folder: Path, stem: str, given_labels: str | None) -> list[Entry]:
    """The figures and tables of every finished point, under names that start ``STEM-own-``."""
    chapter, runs = sweepfolder.finished_runs(folder)
    if not runs:
        raise ValueError(f"The sweep in {folder} has no finished point.")
    own_labels = labels.read(given_labels, [run.parameters for run in runs])
    names.relabel(own_labels)  # for everything that this process shows from here on
    found = _summary(folder, f"{stem}-own-summary", chapter, items.varied(runs))
    shown = [Shown(run, Origin.THIS_RUN) for run in runs]
    for item in items.of_chapter(chapter):
        found += _item(item, f"{stem}-own-{item.name}", shown)
    return found
