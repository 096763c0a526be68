"""Every experiment, under the name of its chapter and its record."""

from cocolib.experiments.beyond import exchangeable, measures, prediction, supremum
from cocolib.experiments.certificates import again, best, compression, progressive, worth
from cocolib.experiments.cocomplexity import (
    curves,
    dissociation,
    firmness,
    generators,
    invariance,
    orderings,
    readings,
)
from cocolib.experiments.manual import report, speed
from cocolib.experiments.normbounds import audit, counterexample, further, runs, tester
from cocolib.experiments.theory import statements
from cocolib.workflow.base import Parameters

REGISTRY: dict[str, type[Parameters]] = {
    "statements": statements.Parameters,
    "invariance": invariance.Parameters,
    "dissociation": dissociation.Parameters,
    "curves": curves.Parameters,
    "firmness": firmness.Parameters,
    "orderings": orderings.Parameters,
    "readings": readings.Parameters,
    "generators": generators.Parameters,
    "audit": audit.Parameters,
    "tester": tester.Parameters,
    "counterexample": counterexample.Parameters,
    **runs.GRIDS,
    "steps": further.Steps,
    "unbiased": further.Unbiased,
    "more": further.More,
    "inputs": further.Inputs,
    "prediction": prediction.Parameters,
    "measures": measures.Parameters,
    "supremum": supremum.Parameters,
    "exchangeable": exchangeable.Parameters,
    "compression": compression.Parameters,
    "worth": worth.Parameters,
    "again": again.Parameters,
    "progressive": progressive.Parameters,
    "best": best.Parameters,
    "report": report.Parameters,
    "speed": speed.Parameters,
}
