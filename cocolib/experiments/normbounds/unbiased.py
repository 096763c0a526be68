"""Training the paper's network with no biases, so that the repaired theorems cover it."""

from dataclasses import asdict, dataclass, replace

from cocolib.experiments.normbounds.shared import runs
from cocolib.experiments.normbounds.shared.runs import TrainingRun
from cocolib.training import Protocol
from cocolib.workflow.base import MainResult
from cocolib.workflow.presets import Presets


@dataclass(frozen=True)
class UnbiasedRun(TrainingRun):
    """A network with no biases, which the repaired theorems cover."""

    def protocol(self) -> Protocol:
        """The paper's protocol, without biases."""
        return replace(super().protocol(), bias=False)


class Parameters(runs.Parameters):
    """A run without biases for each weight decay and each share of random labels."""

    varied = "random_labels", "decay"
    main = MainResult("repaired_gap", label="guaranteed gap")

    presets = Presets(
        every={"decay": [0.0001, 0.003]},
        canary={"decay": 0.0001, "random_labels": 0},
        quick={"size": 2000, "epochs": 6, "decay_factor": 1},
        full={
            "width": 8,
            "lr": 0.1,
            "size": 60000,
            "epochs": 5,
            "decay_factor": 1,
            "replicates": 1,
        },
        paper={
            "size": 60000,
            "epochs": 200,
            "width": 200,
            "lr": 0.01,
            "decay_factor": 1,
            "replicates": 1,
        },
    )

    def units(self) -> list[TrainingRun]:
        """The grid's runs, without biases."""
        return [UnbiasedRun(**asdict(run)) for run in super().units()]
