"""Table 4 beside the published one, and its verdict: the chapter ``cocomplexity/architectures``."""

import pandas as pd
from torch import nn

from cocolib.core.seeds import seeded
from cocolib.models import ARCHITECTURES
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.items import Item
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import Status, Verdict

TABLE_4 = {"mlp": "15.8", "cnn": "16.1", "se-cnn": "15.9", "re-cnn": "16"}
"""Thousands of parameters, to the digits printed: Table 4 of "Co-complexity"."""
TABLE_4_WIDTHS = {
    "mlp": [20, 2],
    "cnn": [15, 30, 40, 20, 2],
    "se-cnn": [10, 22, 32, 20, 2],
    "re-cnn": [10, 15, 19, 10, 2],
}
"""The channels or neurons of each layer that has weights, from the same table."""
PUBLISHED = {"table-4": TABLE_4}


def _network(architecture: str) -> nn.Module:
    with seeded(0):  # only its shape is used, and the caller's generator is left alone
        return ARCHITECTURES[architecture]()


def _parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _widths(network: nn.Module) -> list[int]:
    """The outputs of each convolution and linear layer. Batch norm's weights have one axis."""
    return [len(weight) for weight in network.parameters() if weight.ndim > 1]


def _rows(architecture: str, parameters: int, widths: list[int]) -> pd.DataFrame:
    """One architecture's tidy table: its number of parameters, and the width of each layer."""
    rows = [(architecture, "parameters", None, parameters)]
    layers = [(architecture, "width", layer, width) for layer, width in enumerate(widths, 1)]
    table = pd.DataFrame([*rows, *layers], columns=["architecture", "quantity", "layer", "value"])
    return table.astype({"layer": "Int64"})


def _our_rows() -> pd.DataFrame:
    tables = []
    for architecture in ARCHITECTURES:
        network = _network(architecture)
        tables.append(_rows(architecture, _parameter_count(network), _widths(network)))
    return pd.concat(tables, ignore_index=True)


def _published_rows() -> pd.DataFrame:
    tables = []
    for architecture, thousands in TABLE_4.items():
        parameters = round(1000 * float(thousands))
        tables.append(_rows(architecture, parameters, TABLE_4_WIDTHS[architecture]))
    return pd.concat(tables, ignore_index=True)


TABLE_4_ITEM = Item(
    name="cocomplexity-table-4",
    shows="the layers of the four networks, and their numbers of parameters",
    claims=["table-4"],
    settings=["architecture", "quantity", "layer"],
    ours=_our_rows,
    published=_published_rows,
)


@claim(
    "table-4",
    title="Table 4",
    says="the four networks have about 16,000 parameters",
    expected="reproduced (a matching architecture exists)",
)
def judge_table_4(found: Verdict) -> Status:
    """Table 4 is reproduced if each count of parameters rounds to the printed one."""
    matching = 0
    for architecture, printed in TABLE_4.items():
        count = _parameter_count(_network(architecture))
        found[NAMES[architecture]] = f"{count:,} parameters"
        decimals = len(printed.partition(".")[2])
        if f"{count / 1000:.{decimals}f}" == printed:
            matching += 1
    found.qualifier = "a matching architecture exists"  # our choices were made to match the counts
    return verdicts.reproduced(matching, len(TABLE_4))
