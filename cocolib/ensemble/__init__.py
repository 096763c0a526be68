"""How do many networks run at once?

==============  ====================================================================
`ensemble`      `Ensemble`, the public class
`drawing`       Random networks from a factory
`balancing`     Changes that make a random network give both classes
`table`         Signs on a pool of inputs, each computed once
`evaluation`    Margins and signs, a tile of networks and inputs at a time
`choice`        The fastest back end that computes what the modules do
`planning`      Networks as a `plan`, found by calling each on a `stand_in`
`backends`      The three ways to run networks
==============  ====================================================================
"""

from cocolib.ensemble.ensemble import Ensemble

__all__ = ["Ensemble"]
