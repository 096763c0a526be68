"""The part of a run that has one class of units, for experiments that have several."""

from dataclasses import replace

from cocolib.workflow.results.records import Run


def of_kind(run: Run, *kinds: str) -> Run:
    """The run with only the units of these classes, so that its table has only their columns."""
    return replace(run, units=[unit for unit in run.units if unit["kind"] in kinds])
