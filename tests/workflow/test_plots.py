"""Figures that are drawn from a tidy table show its numbers, each under the right name."""

import pandas as pd
import pytest

from cocolib.workflow.report import figures, plots

ROWS = pd.DataFrame(
    [
        ("recorded", "a", "cnn", 20, 4.0, 3.0, 6.0),
        ("recorded", "a", "cnn", 10, 3.0, 2.5, 3.5),
        ("recorded", "b", "mlp", 10, 1.0, 0.5, 1.5),
        ("published", "a", "cnn", 10, 7.0, None, None),
    ],
    columns=["source", "dataset", "architecture", "m", "value", "low", "high"],
)


def drawn(panel):
    """The colour, marker and points of each line that has any."""
    lines = [line for line in panel.lines if len(line.get_xydata())]
    return [(line.get_color(), line.get_marker(), line.get_xydata().tolist()) for line in lines]


def test_lines_run_in_order_and_published_values_are_crosses_of_their_colour():
    _, (first, second) = plots.lines(ROWS, "m", colour="architecture", panel="dataset")
    assert drawn(first) == [
        (figures.ORANGE, "", [[10, 3], [20, 4]]),
        (figures.ORANGE, "x", [[10, 7]]),
    ]
    assert drawn(second) == [(figures.BLUE, "", [[10, 1]])]


def test_a_band_runs_from_low_to_high():
    _, (first, _) = plots.lines(ROWS, "m", colour="architecture", panel="dataset")
    corners = {tuple(point) for point in first.collections[0].get_paths()[0].vertices}
    assert corners == {(10, 2.5), (10, 3.5), (20, 3), (20, 6)}


@pytest.mark.parametrize("plot", [plots.lines, plots.points])
def test_the_legend_speaks_of_published_values_only_if_there_are_any(plot):
    with_them, _ = plot(ROWS, "m", colour="architecture")
    without, _ = plot(ROWS[:3], "m", colour="architecture")
    assert list(figures.labelled(with_them)) == ["CNN", "MLP", "published"]
    assert list(figures.labelled(without)) == ["CNN", "MLP"]


@pytest.mark.parametrize("plot", [plots.lines, plots.points])
def test_two_series_are_never_drawn_as_one(plot):
    with pytest.raises(ValueError, match="architecture"):
        plot(ROWS, "m")


def test_a_published_row_that_states_no_panel_stands_in_each():
    rows = ROWS.assign(dataset=["a", "a", "b", None])
    _, axes = plots.lines(rows, "m", colour="architecture", panel="dataset")
    assert [drawn(panel)[-1][1:] for panel in axes] == [("x", [[10, 7]])] * 2


def test_a_value_keeps_its_colour_in_a_panel_that_lacks_the_others():
    _, (_, second) = plots.lines(ROWS, "m", colour="dataset", panel="architecture")
    assert drawn(second)[0][0] == figures.PALETTE[1]


def test_evenly_spaced_values_are_named_on_the_axis():
    _, (panel,) = plots.lines(ROWS[:2], "m", evenly=True)
    assert drawn(panel)[0][2] == [[0, 3], [1, 4]]
    assert [tick.get_text() for tick in panel.get_xticklabels()] == ["10", "20"]


def test_a_published_dash_stands_over_its_own_point():
    _, (panel,) = plots.points(ROWS, "m", colour="architecture")
    (_, _, [_, ours]), (colour, marker, [theirs]), _ = drawn(panel)
    assert (colour, marker) == ("black", "_")
    assert (ours, theirs) == ([ours[0], 3], [ours[0], 7])
