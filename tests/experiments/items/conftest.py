import io

import pandas as pd
import pytest

from cocolib.workflow.report import items, spreadsheet


@pytest.fixture(scope="session")
def item_csv():
    """Gives an item's CSV for these shown runs, as a user's pandas reads it."""

    def read(name, *runs):
        (item,) = [item for item in items.all_items() if item.name == name]
        return pd.read_csv(io.BytesIO(spreadsheet.to_csv(item.table(*runs))))

    return read
