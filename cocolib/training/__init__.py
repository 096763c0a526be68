"""Train the network of "Rethought Generalization", or one of your own, and log its norms."""

from cocolib.training.loop import Training, train
from cocolib.training.protocol import Protocol, standardise, training_set
from cocolib.training.recipe import Recipe
from cocolib.training.trainer import Trainer
