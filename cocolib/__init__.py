"""Measures of why networks generalize, with the book that tests them.

>>> import cocolib as cc
>>> digits = cc.load_dataset("mnist-sample")
>>> space = cc.Ensemble.random(cc.models.MLP, n=50, seed=0)
>>> r = cc.invariance(space, digits.images, cc.transforms.Rotation(0, 180), m=100, batches=10)
>>> r.interval[0] < r.value < r.interval[1]
True
"""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.3.0"

# Each name is imported on first use, so that `cocolib --help` does not wait for PyTorch.
_HOMES = {
    "Capacity": "cocolib.generalization.normbound.capacity:Capacity",
    "Certificate": "cocolib.generalization.certificates:Certificate",
    "Consistency": "cocolib.generalization.consistency:Consistency",
    "Dataset": "cocolib.data.datasets:Dataset",
    "DisagreementBound": "cocolib.generalization.certificates:DisagreementBound",
    "Ensemble": "cocolib.ensemble:Ensemble",
    "Estimate": "cocolib.core.estimate:Estimate",
    "HoldoutBound": "cocolib.generalization.certificates:HoldoutBound",
    "NormBound": "cocolib.generalization.normbound.bound:NormBound",
    "ProgressiveBound": "cocolib.generalization.certificates:ProgressiveBound",
    "Search": "cocolib.cocomplexity.search:Search",
    "as_row": "cocolib.core.rows:as_row",
    "attained_complexity": "cocolib.generalization.normbound.tester:attained_complexity",
    "bounds": "cocolib.cocomplexity.bounds",
    "certificates": "cocolib.generalization.certificates",
    "certify": "cocolib.generalization.certificates:certify",
    "co_complexity": "cocolib.cocomplexity.measures:co_complexity",
    "consistency": "cocolib.generalization.consistency:consistency",
    "consistency_curve": "cocolib.generalization.consistency:consistency_curve",
    "correlated_rademacher": "cocolib.cocomplexity.measures:correlated_rademacher",
    "diagnose": "cocolib.generalization.diagnosis:diagnose",
    "disagreement_bound": "cocolib.generalization.certificates:disagreement_bound",
    "disagreement_rates": "cocolib.cocomplexity.measures:disagreement_rates",
    "dissociation": "cocolib.cocomplexity.measures:dissociation",
    "exact": "cocolib.cocomplexity.exact",
    "holdout_bound": "cocolib.generalization.certificates:holdout_bound",
    "invariance": "cocolib.cocomplexity.measures:invariance",
    "load_dataset": "cocolib.data.datasets:load_dataset",
    "load_guarantee": "cocolib.generalization.certificates:load_guarantee",
    "load_images": "cocolib.data.datasets:load_images",
    "load_sweep": "cocolib.workflow.sweep.sweepfolder:load_sweep",
    "margins": "cocolib.core.contract.outputs:margins",
    "models": "cocolib.models",
    "norm_bound": "cocolib.generalization.normbound.bound:norm_bound",
    "open_folder": "cocolib.data.folders:open_folder",
    "progressive_bound": "cocolib.generalization.certificates:progressive_bound",
    "rademacher": "cocolib.cocomplexity.measures:rademacher",
    "training": "cocolib.training",
    "transforms": "cocolib.data.transforms",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:  # the same names, for type checkers and editors
    from cocolib import models, training
    from cocolib.cocomplexity import bounds, exact
    from cocolib.cocomplexity.measures import (
        co_complexity,
        correlated_rademacher,
        disagreement_rates,
        dissociation,
        invariance,
        rademacher,
    )
    from cocolib.cocomplexity.search import Search
    from cocolib.core.contract.outputs import margins
    from cocolib.core.estimate import Estimate
    from cocolib.core.rows import as_row
    from cocolib.data import transforms
    from cocolib.data.datasets import Dataset, load_dataset, load_images
    from cocolib.data.folders import open_folder
    from cocolib.ensemble import Ensemble
    from cocolib.generalization import certificates
    from cocolib.generalization.certificates import (
        Certificate,
        DisagreementBound,
        HoldoutBound,
        ProgressiveBound,
        certify,
        disagreement_bound,
        holdout_bound,
        load_guarantee,
        progressive_bound,
    )
    from cocolib.generalization.consistency import Consistency, consistency, consistency_curve
    from cocolib.generalization.diagnosis import diagnose
    from cocolib.generalization.normbound.bound import NormBound, norm_bound
    from cocolib.generalization.normbound.capacity import Capacity
    from cocolib.generalization.normbound.tester import attained_complexity
    from cocolib.workflow.sweep.sweepfolder import load_sweep
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cocolib' has no attribute {name!r}")
        module, _, attribute = _HOMES[name].partition(":")
        found = importlib.import_module(module)
        globals()[name] = getattr(found, attribute) if attribute else found
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
