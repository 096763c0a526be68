"""Where a chapter's outputs are going, so that it draws only what is needed there."""

import enum
import os

from cocolib.core.checks import choice

DESTINATION_VARIABLE = "COCOLIB_DESTINATION"


class Destination(enum.StrEnum):
    """What a chapter is being executed for."""

    NOTEBOOK = "notebook"
    """A reader's own notebook, in JupyterLab or under papermill."""
    SITE = "site"
    """A page of the site, whose figures are also laid out for a phone."""
    FILES = "files"
    """The export of the book, which keeps only the figures and tables of the records."""
    SWEEP = "sweep"
    """A sweep's point, which shows its own run and nothing of the book's."""


def destination() -> Destination:
    """The destination that the command which started this kernel has set."""
    name = os.environ.get(DESTINATION_VARIABLE, Destination.NOTEBOOK)
    return Destination(choice(DESTINATION_VARIABLE, name, [each.value for each in Destination]))
