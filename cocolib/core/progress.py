"""Show how far long work has got: a bar where a person watches, and a few lines in a log."""

import itertools
import multiprocessing
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, TextIO, TypeVar

import numpy as np
from tqdm import tqdm

Item = TypeVar("Item")

_BAR_SECONDS = 2.0  # work that ends sooner shows no bar
_QUIET_SECONDS = 15.0  # before a log's first line; each later wait is twice as long
_LONGEST_QUIET_SECONDS = 900.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
_LINE = "{desc} in {elapsed}, with about {remaining} left{postfix}."
_WITHOUT_ESTIMATE = "{desc} in {elapsed}{postfix}."

_running: list["Progress"] = []  # outermost first


def watched() -> bool:
    """Whether a person runs this in a notebook. JupyterLab allows input, and papermill does not."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    kernel = getattr(shell, "kernel", None)
    if kernel is None:
        return False
    request = kernel.get_parent()
    moved_a_widget = request.get("header", {}).get("msg_type") == "comm_msg"
    return moved_a_widget or bool(request.get("content", {}).get("allow_stdin"))


def _stream() -> TextIO:
    """Standard error, which logs show and the book drops, unless JupyterLab would paint it red."""
    return sys.stdout if watched() else sys.stderr


def _bar_fits() -> bool:
    """Whether a person is watching. Worker processes would draw over each other's bars."""
    is_worker = multiprocessing.parent_process() is not None
    return not is_worker and (watched() or sys.stderr.isatty())


def say(line: str) -> None:
    """Tell the user one line about the work, above any bar."""
    stream = _stream()
    tqdm.write(line, file=stream, nolock=True)
    stream.flush()


class Progress:
    """The progress of a loop that advances by hand. Short work shows nothing.

    A loop inside another gets no bar of its own: its count follows that of the outer loop.

    Args:
        total: How many steps there are, or None if that is not known.
        what: The name of the steps, in the plural.
        done: How many steps an earlier run finished.
        costs: The relative time of each step, if they differ.

    Examples:
        >>> with Progress(3, "rounds") as progress:
        ...     for error in (0.3, 0.2, 0.1):
        ...         progress.update(postfix=f"error {error:.0%}")
        >>> progress.done
        3
    """

    def __init__(
        self, total: int | None, what: str, *, done: float = 0, costs: Sequence[float] = ()
    ) -> None:
        self.total = total
        self.what = what
        self.done = done
        self._cost_so_far = [0.0, *itertools.accumulate(costs)] if any(costs) else []
        self._done_earlier = done
        self._postfix = ""
        self._start = time.monotonic()
        self._advanced = self._start  # when `done` last grew
        self._quiet = _QUIET_SECONDS
        self._last_line = 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        _running.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.remove(self)
        if self._bar is not None:
            self._draw(self._postfix)
            self._bar.close()

    def update(self, steps: float = 1, *, postfix: str | None = None) -> None:
        """Advance by some steps, or by part of one. The `postfix` is shown after the times."""
        self.done += steps
        if steps:
            self._advanced = time.monotonic()
        if postfix is not None:
            self._postfix = postfix
        outermost = next(iter(_running), self)
        if outermost is self:
            self._show(self._postfix)
        elif time.monotonic() - self._start >= _BAR_SECONDS:
            outermost._show(", ".join(filter(None, [self._count(), self._postfix])))
        else:
            outermost._show(outermost._postfix)

    def _count(self) -> str:
        out_of = f" of {self.total:,}" if self.total else ""
        return f"{int(self.done):,}{out_of} {self.what} done"

    def _work(self, steps: float) -> float:
        """The cost of the first `steps` steps."""
        if not self._cost_so_far:
            return steps
        return float(np.interp(steps, range(len(self._cost_so_far)), self._cost_so_far))

    def _work_so_far(self) -> float:
        """The work of the finished steps, and what their pace suggests of the running one.

        Without the second, the time left would seem to grow all through a long step.
        """
        finished = self._work(self.done)
        if not self.total or self._advanced == self._start:
            return finished
        pace = (finished - self._work(self._done_earlier)) / (self._advanced - self._start)
        running = pace * (time.monotonic() - self._advanced)
        step_end = self._work(min(int(self.done) + 1, self.total))
        return min(finished + running, step_end)

    def _show(self, postfix: str) -> None:
        elapsed = time.monotonic() - self._start
        if self.total and self.done >= self.total:
            return
        if elapsed >= _BAR_SECONDS and _bar_fits():
            self._draw(postfix)
        elif elapsed - self._last_line >= self._quiet:
            self._last_line = elapsed
            self._quiet = min(2 * self._quiet, _LONGEST_QUIET_SECONDS)
            self._log(elapsed, postfix)

    def _log(self, elapsed: float, postfix: str) -> None:
        can_estimate = self.total and self.done > self._done_earlier
        line = tqdm.format_meter(
            self._work_so_far(),
            self._work(self.total or 0),
            elapsed,
            prefix=self._count(),
            postfix=postfix,
            initial=self._work(self._done_earlier),
            bar_format=_LINE if can_estimate else _WITHOUT_ESTIMATE,
        )
        say(line)

    def _draw(self, postfix: str) -> None:
        if self._bar is None:  # made late, since most loops end too soon to need one
            self._bar = tqdm(
                desc=self._count(),
                total=self._work(self.total or 0),
                initial=self._work(self.done),
                file=_stream(),
                bar_format=_BAR if self.total else _WITHOUT_ESTIMATE,
                ncols=100 if watched() else None,
                mininterval=0.25,
                miniters=0,
                smoothing=0,
            )
            self._bar.start_t -= time.monotonic() - self._start
            self._bar.initial = self._work(self._done_earlier)
        self._bar.set_description_str(self._count(), refresh=False)
        self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.n = self._work_so_far()
        self._bar.update(0)


def counted(items: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    """Yield the items, and show the progress of the loop over them."""
    with Progress(total, what) as progress:
        for item in items:
            yield item
            progress.update()
