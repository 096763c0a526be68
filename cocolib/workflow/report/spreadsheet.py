"""CSV files in which text stays text. Every CSV that cocolib writes is made here."""

import io
import re

import pandas as pd

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf)")


def _as_text(cell: object) -> object:
    """The cell, after a ``'`` if a spreadsheet would otherwise run it as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def read(content: bytes) -> pd.DataFrame:
    """A CSV's table, with each cell and heading as the text that it is in the file."""
    rows = pd.read_csv(
        io.BytesIO(content), header=None, dtype=str, na_filter=False, skip_blank_lines=False
    )
    return rows.iloc[1:].set_axis(list(rows.iloc[0]), axis="columns").reset_index(drop=True)


def to_csv(table: pd.DataFrame) -> bytes:
    """A table as a CSV in UTF-8, without its index.

    >>> print(to_csv(pd.DataFrame({"@name": ["=1+1"], "value": [-1.5]})).decode().strip())
    '@name,value
    '=1+1,-1.5
    """
    cells = table.astype(object).map(_as_text).rename(columns=_as_text)
    return cells.to_csv(index=False, lineterminator="\n").encode()
