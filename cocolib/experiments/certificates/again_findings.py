"""The findings of the chapter ``certificates/again``."""

import pandas as pd

from cocolib.experiments.certificates.shared.judging import CHANCE
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import Status, Verdict, holds, span, whole_record
from cocolib.workflow.results.records import Run

NETWORK_SETTINGS = ["dataset", "architecture", "transform", "width"]
"""The settings other than the label noise and the sample size."""

_SETTINGS = [*NETWORK_SETTINGS, "random_labels", "size"]


def bounds(run: Run) -> pd.DataFrame:
    """Each bound and the test error, as a tidy table of means and of ranges over the seeds.

    The ``quantity`` is ``bound`` for the certificate, ``holdout`` or ``test_error``, or for the
    norm bound ``norm`` as repaired and ``printed``. One that does not apply has no rows.
    """
    quantities = ["norm", "printed", "bound", "test_error", "holdout"]
    rows = run.table.melt(_SETTINGS, quantities, var_name="quantity").dropna(subset="value")
    groups = rows.astype({"value": float}).groupby([*_SETTINGS, "quantity"], sort=False)
    return groups.value.agg(value="mean", low="min", high="max").reset_index()


def by_setting(run: Run) -> pd.DataFrame:
    """Each setting's means over the seeds.

    ``sample_error`` is the error on those examples of the sample that were not picked.
    """
    rows = run.table
    rows["sample_error"] = rows.missed / (rows.n - rows.picked)
    columns = ["picked", "sample_error", "test_error", "holdout", "bound", "rho", "norm"]
    rows = rows.astype(dict.fromkeys(columns, float))
    return rows.groupby(_SETTINGS)[columns].mean().reset_index()


def _certificates_along(rows: pd.DataFrame, axis: str) -> pd.DataFrame:
    """The certificates, with a column for each value of the axis in rising order."""
    return rows.set_index(["size", "random_labels", "seed"]).bound.unstack(axis)


def _steps(certificates: pd.DataFrame) -> pd.Series:
    """The change from each column to the next, in every row."""
    changes = certificates.diff(axis="columns").iloc[:, 1:]
    return changes.melt().value


@claim(
    "certificate-rises",
    title="Ours",
    says="the certificate of the norm paper's layers rises with the share of random labels",
    expected="holds at this size",
)
def judge_certificate_rises(found: Verdict) -> Status:
    """Count the steps to more random labels that raise the certificate, at each size and seed."""
    certificates = _certificates_along(whole_record("again").table, "random_labels")
    for share, mean in certificates.mean().items():
        label = f"Certificate with {share:.0%} random labels, mean over sample sizes"
        found[label] = f"{mean:.1%}"
    rises = _steps(certificates) > 0
    found["Steps to more random labels that raise it"] = f"{rises.sum()} of {len(rises)}"
    return holds(int(rises.sum()), len(rises))


@claim(
    "certificate-falls",
    title="Ours",
    says="on true labels the certificate falls as the sample grows",
    expected="holds at this size",
)
def judge_certificate_falls(found: Verdict) -> Status:
    """Count the steps to a larger sample that lower the certificate, with each seed."""
    true_labels = whole_record("again").table.query("random_labels == 0")
    certificates = _certificates_along(true_labels, "size")
    for size, mean in certificates.mean().items():
        found[f"Certificate with {size:,} examples"] = f"{mean:.1%}"
    falls = _steps(certificates) < 0
    found["Steps to a larger sample that lower it"] = f"{falls.sum()} of {len(falls)}"
    return holds(int(falls.sum()), len(falls))


@claim(
    "only-certificate-bites",
    title="Ours",
    says=(
        "on true labels the certificate beats chance, where the same network's norm"
        " bound is above 1"
    ),
    expected="holds at this size",
)
def judge_only_certificate_bites(found: Verdict) -> Status:
    """Count the runs on true labels in which the certificate alone promises anything."""
    rows = whole_record("again").table.query("random_labels == 0")
    label = f"Certificates on true labels, where guessing errs on {CHANCE:.0%}"
    found[label] = span(rows.bound, ".1%")
    found["Norm bounds of the same networks, where 1 is 100%"] = span(rows.norm, ",.0f")
    as_claimed = (rows.bound < CHANCE) & (rows.norm > 1)
    return holds(int(as_claimed.sum()), len(rows))
