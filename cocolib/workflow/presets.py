"""The sizes at which an experiment runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Values = Mapping[str, Any]
"""Values by the names of parameters. One value may stand where a parameter takes several."""


@dataclass(frozen=True, kw_only=True)
class Presets:
    """The values that an experiment gives its parameters at each preset.

    Attributes:
        every: Values for every preset. A preset's own values replace them.
        canary: The tiny run that each record carries, to show whether today's code still gives
            the recorded numbers. It is not offered to users.
        smoke: The least that exercises the code.
        quick: What a reader gets from Run All.
        full: The recorded run.
        paper: The published size, as changes to `full`.

    Examples:
        >>> presets = Presets(every={"m": 10}, full={"m": 100, "draws": 5}, paper={"draws": 50})
        >>> presets.at("quick"), presets.at("paper")
        ({'m': 10}, {'m': 100, 'draws': 50})
    """

    every: Values = field(default_factory=dict)
    canary: Values = field(default_factory=dict)
    smoke: Values = field(default_factory=dict)
    quick: Values = field(default_factory=dict)
    full: Values = field(default_factory=dict)
    paper: Values = field(default_factory=dict)

    def at(self, preset: str) -> dict[str, Any]:
        """The values at the preset with this name."""
        if preset == "paper":
            return {**self.every, **self.full, **self.paper}
        return {**self.every, **getattr(self, preset)}
