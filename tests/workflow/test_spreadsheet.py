import csv
import io

import pandas as pd
import pytest

from cocolib.workflow.report import spreadsheet


def cells(table):
    return list(csv.reader(io.StringIO(spreadsheet.to_csv(table).decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+a", "-1+1", "@a", "\ta", " =a", "-0.5 ± 0.1"])
def test_text_that_could_be_a_formula_is_marked_in_a_cell_and_a_heading(text):
    assert cells(pd.DataFrame({text: [text]})) == [[f"'{text}"], [f"'{text}"]]


@pytest.mark.parametrize("value", [-1, -1.5e-9, float("-inf"), "-2.5", "a=b", "'=1", "a,\nb"])
def test_numbers_and_other_text_are_left_as_they_are(value):
    assert cells(pd.DataFrame({"x": [value]})) == [["x"], [str(value)]]


def test_a_csv_that_is_read_and_written_again_is_unchanged():
    content = ',ρ,ρ\n007,NA,-1.10\n,"a,b",\n'.encode()
    assert spreadsheet.to_csv(spreadsheet.read(content)) == content
