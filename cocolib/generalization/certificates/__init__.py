"""Upper bounds on a classifier's true error that ask nothing of its architecture."""

from cocolib.generalization.certificates.certificate import Certificate
from cocolib.generalization.certificates.disagreement import DisagreementBound, disagreement_bound
from cocolib.generalization.certificates.formulas import binomial, compression, progressive
from cocolib.generalization.certificates.guarantee import Guarantee, load_guarantee
from cocolib.generalization.certificates.holdout import HoldoutBound, holdout_bound
from cocolib.generalization.certificates.mixture import Mixture
from cocolib.generalization.certificates.picking import certify, replay
from cocolib.generalization.certificates.stages import ProgressiveBound, progressive_bound
