"""The tidy tables of the report on one network, and the names of its classes."""

import pandas as pd

from cocolib.experiments.manual.report import Report
from cocolib.generalization.diagnosis import MEASURES
from cocolib.workflow.base import Row
from cocolib.workflow.results.records import Run

_RATES = "changed", "changed_low", "changed_high", "back", "back_low", "back_high"


def consistency(run: Run) -> pd.DataFrame:
    """A row for each transform, with the share of images that change class, κ and similarity."""
    floats = [*_RATES, "kappa", "similarity"]
    rows = run.table.reindex(columns=["transform", *floats, "classes"])
    return rows.astype(dict.fromkeys(floats, float))


def curves(run: Run) -> pd.DataFrame:
    """The share of images that change class, for those of our transforms that have a fixed value.

    That value is in ``at``, and the kind of transform in ``family``. A row whose ``back`` is true
    is a control, in which the image is transformed and then transformed back. Each family also has
    the identity, which changes nothing.
    """
    rows = run.table.reindex(columns=["family", "at", *_RATES]).dropna(subset="family")
    families = rows.family.unique()
    at_identity = [1.0 if family == "scale" else 0.0 for family in families]
    identities = pd.DataFrame({"family": families, "at": at_identity})
    identities = identities.assign(value=0.0, low=0.0, high=0.0)
    transformed = pd.concat([identities, _rate(rows, "changed")]).drop_duplicates(["family", "at"])
    controls = _rate(rows, "back").dropna(subset="value")
    both = pd.concat([transformed.assign(back=False), controls.assign(back=True)])
    ordered = both.sort_values(["family", "back", "at"], ignore_index=True)
    return ordered[["family", "at", "back", "value", "low", "high"]]


def _rate(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """One of the rows' rates as ``value``, with its interval."""
    columns = {name: "value", f"{name}_low": "low", f"{name}_high": "high"}
    rate = rows[list(columns)].rename(columns=columns).astype(float)
    return rows[["family", "at"]].join(rate)


def measures(run: Run) -> pd.DataFrame:
    """A row for each measure of `diagnose` that was taken and applies."""
    values = run.table.iloc[0].reindex(list(MEASURES)).dropna()
    return pd.DataFrame({"measure": values.index, "value": values.to_numpy(float)})


def missing(run: Run) -> pd.DataFrame:
    """A row for each measure or bound that does not apply, with the reason."""
    lines = run.table.missing.iloc[0].splitlines()
    return pd.DataFrame([line.split(": ", 1) for line in lines], columns=["missing", "because"])


def row_to_picture(run: Run) -> Row:
    """The row of the mildest transform, among those that list the most images that change."""
    rows = run.units[0]["rows"]
    return min(rows, key=lambda row: (-len(row["log"]["index"]), row["changed"]))


def class_name(report: Report, number: int) -> str:
    """The name of an output: the data set's, or else a Hugging Face model's own."""
    names = report.images.train().classes
    if number < len(names) and names[number] not in ("", str(number)):
        return names[number]
    config = getattr(report.network(), "config", None)
    own_names = getattr(config, "id2label", None) or {}
    return str(own_names.get(number, f"class {number}"))
