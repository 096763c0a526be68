"""A tidy table as text for a reader: names in place of keys, and numbers with their errors."""

from collections.abc import Sequence

import pandas as pd

from cocolib.workflow.report.names import NAMES


def estimates(rows: pd.DataFrame, digits: int = 3) -> pd.Series:
    """Each ``value``, with its ``stderr`` and in brackets its ``published`` value, if it has them.

    >>> rows = pd.DataFrame([{"value": 0.5, "stderr": 0.01}, {"value": 0.25, "published": 0.3}])
    >>> estimates(rows, 2).tolist()
    ['0.50 ± 0.01', '0.25 (0.3)']
    """
    texts = []
    numbers = rows.reindex(columns=["value", "stderr", "published"])
    for value, stderr, published in numbers.itertuples(index=False):
        text = f"{value:,.{digits}f}" if pd.notna(value) else "–"
        if pd.notna(stderr):
            text += f" ± {stderr:,.{digits}f}"
        if pd.notna(published):
            text += f" ({published:,g})"
        texts.append(text)
    return pd.Series(texts, rows.index, dtype=object)


def key(rows: pd.DataFrame, over: str) -> str:
    """A caption's sentences on what `estimates` adds to these rows' values, and on nothing else.

    Args:
        rows: The rows given to `estimates`.
        over: What the standard error is over, such as "replicates".
    """
    meanings = {
        "stderr": f"After ± is the standard error over {over}.",
        "published": "In brackets is the published value.",
    }
    present = rows.dropna(axis="columns", how="all")
    return " ".join(meaning for column, meaning in meanings.items() if column in present)


def wide(
    rows: pd.DataFrame, text: pd.Series, down: Sequence[str], across: str | Sequence[str]
) -> pd.DataFrame:
    """A table of each row's `text`, with the settings `down` at its side and `across` at its top.

    Settings keep their order, and networks, transforms and data sets get their printed names.

    >>> rows = pd.DataFrame({"architecture": ["mlp", "cnn"], "dataset": "mnist"})
    >>> wide(rows, pd.Series(["a", "b"]), ["architecture"], "dataset").to_dict()
    {'MNIST': {'MLP': 'a', 'CNN': 'b'}}
    """
    top = [across] if isinstance(across, str) else list(across)
    settings = rows[[*down, *top]].map(
        lambda value: NAMES[value] if isinstance(value, str) else value
    )
    if settings.duplicated().any():
        raise ValueError(
            f"Two rows have the same {', '.join(settings)}, so they would share a cell."
        )
    table = settings.assign(text=text).pivot_table("text", list(down), top, "first", sort=False)
    return table.rename_axis(columns=[None] * len(top))


def setting(value: object) -> str:
    """A setting's value as text. A name gets its printed form.

    >>> setting("mlp"), setting(0.0001), setting(1000.0), setting(True)
    ('MLP', '0.0001', '1000', 'True')
    """
    if isinstance(value, str):
        return NAMES[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)
