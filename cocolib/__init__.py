"""Measures of why networks generalize, with the book that tests them.

>>> import cocolib as cc
>>> digits = cc.load_dataset("mnist-sample")
>>> space = cc.Ensemble.random(cc.models.MLP, n=50, seed=0)
>>> r = cc.invariance(space, digits.images, cc.transforms.Rotation(0, 180), m=100, batches=10)
>>> r.interval[0] < r.value < r.interval[1]
True
"""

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
from cocolib.data.datasets import Dataset, load_dataset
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

__version__ = "0.2.0"
__all__ = [
    "Capacity",
    "Certificate",
    "Consistency",
    "Dataset",
    "DisagreementBound",
    "Ensemble",
    "Estimate",
    "HoldoutBound",
    "NormBound",
    "ProgressiveBound",
    "Search",
    "as_row",
    "attained_complexity",
    "bounds",
    "certificates",
    "certify",
    "co_complexity",
    "consistency",
    "consistency_curve",
    "correlated_rademacher",
    "diagnose",
    "disagreement_bound",
    "disagreement_rates",
    "dissociation",
    "exact",
    "holdout_bound",
    "invariance",
    "load_dataset",
    "load_guarantee",
    "load_sweep",
    "margins",
    "models",
    "norm_bound",
    "progressive_bound",
    "rademacher",
    "training",
    "transforms",
]
