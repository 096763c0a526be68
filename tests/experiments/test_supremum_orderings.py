"""How a search for the supremum changes the order of architectures."""

import pandas as pd

from cocolib.experiments.beyond import supremum_findings


def test_orderings_are_kept_tied_or_reversed():
    cells = pd.DataFrame({"sampled": [1, 2, 3], "searched": [0.5, 0.9, 0.49], "transform": "t"})
    counts = supremum_findings.orderings(cells, 0.03)
    assert counts.to_dict() == {"kept": 1, "tied": 1, "reversed": 1}
