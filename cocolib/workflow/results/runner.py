"""Run an experiment's units, resuming from the cache and saying how far it has got."""

import functools
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence

from tqdm import tqdm

from cocolib.core.progress import Progress, say
from cocolib.workflow.base import Unit
from cocolib.workflow.results import store


def duration(seconds: float) -> str:
    """A length of time as the progress bar writes it, with its unit.

    >>> duration(42), duration(9000)
    ('00:42 min', '2:30:00 hours')
    """
    whole_seconds = math.ceil(seconds)
    unit = "hours" if whole_seconds >= 3600 else "min"
    return f"{tqdm.format_interval(whole_seconds)} {unit}"


def announce(left: Sequence[Unit], total: int, cache: store.Cache) -> None:
    """Say how long the units that are `left` will take, and whether this resumes earlier work.

    Raises:
        OSError: If their results could not be kept. It is better to learn that before the work.
    """
    if not left:
        return
    cache.folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=cache.folder).close()

    finished = total - len(left)
    started = sum(cache.checkpoint(unit).exists() for unit in left)
    if finished or started:
        say(f"Resuming earlier work. Units: {finished} finished, {started} partly done.")
    estimate = duration(sum(unit.seconds() for unit in left))
    about = "at most about" if started else "about"
    say(f"{len(left)} of {total} units to compute. That takes {about} {estimate} on two CPU cores.")


def _advance(progress: Progress, finished: int, share: float) -> None:
    """Move to `finished` whole units and a `share` of the next."""
    progress.update(finished + share - progress.done)


def run(units: Sequence[Unit], device: str, cache: store.Cache) -> Iterator[store.Result]:
    """Yield each unit's result, in order, computing those that the cache lacks."""
    cached = [cache.get(unit) for unit in units]
    left = [unit for unit, result in zip(units, cached, strict=True) if result is None]
    announce(left, len(units), cache)

    start = time.monotonic()
    finished = len(units) - len(left)
    costs = [0.0] * finished + [unit.seconds() for unit in left]
    with Progress(len(units), "units", done=finished, costs=costs) as progress:
        for unit, result in zip(units, cached, strict=True):
            if result is None:
                report = functools.partial(_advance, progress, finished)
                result = store.compute(unit, device, cache.checkpoint(unit), report)
                cache.put(unit, result)
                report(1)
                finished += 1
            yield result
    if left:
        say(f"{finished} of {len(units)} units done in {duration(time.monotonic() - start)}.")


def exit_status(command: Callable[[], None]) -> int:
    """Run a command. A fault in the user's input is one line, and no traceback."""
    try:
        command()
    except (ValueError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        say("Interrupted. Finished work is kept, and the same command resumes.")
        return 130
    return 0
