"""Progress in a log and in a terminal, by a clock that the test moves."""

import io
import types

import pytest

from cocolib.core import progress
from cocolib.core.progress import Progress, counted


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def work(clock, steps, seconds, what="batches"):
    for _ in counted(range(steps), steps, what):
        clock.now += seconds


@pytest.mark.parametrize("stream", [io.StringIO, Terminal])
def test_short_work_shows_nothing(clock, monkeypatch, stream):
    monkeypatch.setattr("sys.stderr", stream())
    work(clock, 100, 0.01)
    assert progress.sys.stderr.getvalue() == ""


def test_an_hours_log_has_a_few_plain_lines(clock, capsys):
    work(clock, 3600, 1)
    lines = capsys.readouterr().err.split("\n")
    assert lines[0] == "15 of 3,600 batches done in 00:15, with about 59:45 left."
    assert 4 < len(lines) < 12


def test_a_terminal_gets_one_bar_for_nested_loops(clock, monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr("sys.stderr", terminal)
    for _ in counted(range(3), 3, "units"):
        work(clock, 10, 1)
    assert terminal.getvalue().count("\n") == 1
    assert terminal.getvalue().split("\r")[-1].startswith("3 of 3 units done 100%|#")


def test_an_inner_loop_is_counted_after_the_outer(clock, capsys):
    with Progress(2, "units"):
        work(clock, 20, 1)
    assert capsys.readouterr().err == "0 of 2 units done in 00:15, 15 of 20 batches done.\n"


def test_the_time_left_follows_the_costs_of_this_runs_steps(clock, capsys):
    with Progress(3, "units", done=1, costs=[50, 1, 9]) as shown:
        clock.now += 20
        shown.update(postfix="bound 5%")
    expected = "2 of 3 units done in 00:20, with about 03:00 left, bound 5%.\n"
    assert capsys.readouterr().err == expected


def test_the_time_left_shrinks_during_a_long_step(clock, capsys):
    with Progress(2, "units", costs=[1, 100]) as shown:
        clock.now += 1
        shown.update()
        work(clock, 20, 1)
    assert capsys.readouterr().err.startswith("1 of 2 units done in 00:15, with about 01:26 left")


def test_an_unknown_total_gives_no_estimate(clock, capsys):
    with Progress(None, "bytes") as shown:
        clock.now += 20
        shown.update(5000)
    assert capsys.readouterr().err == "5,000 bytes done in 00:20.\n"


def test_a_loop_that_fails_does_not_take_the_next_ones_progress(clock, capsys):
    with pytest.raises(ZeroDivisionError):
        [1 / number for number in counted(range(3), 3, "failures")]
    work(clock, 20, 1)
    assert capsys.readouterr().err.startswith("15 of 20 batches done")
