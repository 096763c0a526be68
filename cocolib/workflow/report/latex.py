"""Text and tables as LaTeX that any engine compiles, given the package booktabs."""

import re

import pandas as pd
from pylatexenc.latexencode import UnicodeToLatexEncoder

_RAISED = dict(zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻ⁿᴵᴰ", "0123456789-nID", strict=True))
_LOWERED = dict(zip("₀₁₂₃₄₅₆₇₈₉ₘᵢ", "0123456789mi", strict=True))
_SCRIPTS = {mark: f"$^{{{plain}}}$" for mark, plain in _RAISED.items()}
_SCRIPTS |= {mark: f"$_{{{plain}}}$" for mark, plain in _LOWERED.items()}
_ENCODER = UnicodeToLatexEncoder(unknown_char_policy="replace", unknown_char_warning=False)
_WRAPPED_FROM = 28  # characters in a column's longest cell
_LINE_CHARACTERS = 95  # in small type


def escape(text: object) -> str:
    r"""Text as LaTeX that prints it, in ASCII.

    >>> print(escape("ρ² ≤ 5%"))
    \ensuremath{\rho}$^{2}$ \ensuremath{\leq} 5\%
    """
    parts = re.split(f"([{''.join(_SCRIPTS)}])", str(text).replace("\n", " "))
    return "".join(_SCRIPTS.get(part) or _ENCODER.unicode_to_latex(part) for part in parts)


def _cell(text: str) -> str:
    """A table's cell as LaTeX."""
    if text.startswith(("[", "*")):  # or the line break before it would take it as an argument
        return f"{{{escape(text)}}}"
    return escape(text)


def _column_format(cells: pd.DataFrame) -> str:
    """Short columns keep their width, and long ones share the rest of the line and wrap."""
    lengths = [max(map(len, column), default=0) for _, column in cells.items()]
    long = sum(length for length in lengths if length >= _WRAPPED_FROM)
    short = sum(lengths) - long
    share_of_line = max(0.4, 0.9 - short / _LINE_CHARACTERS)
    columns = []
    for length in lengths:
        if length >= _WRAPPED_FROM:
            width = share_of_line * length / long
            columns.append(rf"p{{{width:.2f}\linewidth}}")
        else:
            columns.append("l")
    return "".join(columns)


def tabular(cells: pd.DataFrame) -> str:
    """A table of text as a ``tabular``, without its index."""
    escaped = cells.map(_cell).rename(columns=_cell)
    return escaped.style.hide().to_latex(column_format=_column_format(cells), hrules=True).rstrip()


def table(tabular: str, caption: str, label: str = "") -> str:
    r"""A ``tabular`` as a floating table with its caption, to be read in by ``\input``."""
    lines = [r"\begin{table}", r"\centering", rf"\caption{{{escape(caption)}}}"]
    if label:
        lines.append(rf"\label{{tab:{label}}}")
    return "\n".join([*lines, tabular, r"\end{table}", ""])
