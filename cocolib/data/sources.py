"""Open data of any form as a stream: arrays, a data set, a ``DataLoader`` or a folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cocolib.core.contract.arrays import is_lazy
from cocolib.core.contract.streams import (
    Batch,
    Held,
    Mapped,
    Stream,
    batch_size_for,
    pair_of,
    rebatched,
    with_progress,
)
from cocolib.data import loaders, preprocessing
from cocolib.data.folders import Folder, FolderStream, single_split_folder
from cocolib.data.preprocessing import Preprocess

_MOST_IN_A_STEP = 4096  # inputs, which a mixture of networks shares out among them


def open_stream(
    source: Any, labels: Any = None, *, labelled: bool, preprocess: Preprocess | None = None
) -> Stream:
    """The examples of a source, which is never held whole unless it already is.

    Args:
        source: Inputs as one array, a data set of cocolib's, a ``DataLoader``, a ``Dataset``, or
            the path of a folder.
        labels: Those of an array of inputs. The other sources carry their own.
        labelled: Whether labels are needed. If not, any that the source has are ignored.
        preprocess: What the caller will apply. If that resizes, a folder leaves the sizes to it.
    """
    is_path = isinstance(source, str | os.PathLike)
    is_data_set = hasattr(source, "images") and hasattr(source, "labels")
    if not (is_path or is_data_set or isinstance(source, Stream) or is_lazy(source)):
        if labelled and labels is None:
            raise ValueError("labels are missing: give one for each of the images")
        return Held(source, labels if labelled else None)

    if labels is not None:
        kind = "folder" if is_path else type(source).__name__
        raise ValueError(f"a {kind} carries its own labels, in its own order. Give it alone.")
    if isinstance(source, Stream):
        return source
    if is_path:
        source = single_split_folder(Path(source), labelled=labelled)
    if isinstance(source, Folder):
        return _folder_stream(source, labelled, preprocess)
    if is_lazy(source):
        return loaders.stream_of(source, labelled=labelled)
    return Held(source.images, source.labels if labelled else None, channel_axis=1)


def _folder_stream(folder: Folder, labelled: bool, preprocess: Preprocess | None) -> Stream:
    if preprocess is not None and folder.resize is None:
        as_they_are = FolderStream(folder, labelled=labelled, one_size=False)
        if preprocessing.resizes(preprocess, as_they_are.ends()[0]):
            return as_they_are
    return FolderStream(folder, labelled=labelled, one_size=True)


def network_inputs(
    source: Any, labels: Any = None, *, labelled: bool, preprocess: Preprocess | None = None
) -> Stream:
    """What `open_stream` gives, after any `preprocess`."""
    stream = open_stream(source, labels, labelled=labelled, preprocess=preprocess)
    if preprocess is None:
        return stream
    return Mapped(stream, preprocessing.reading_of(preprocess, stream.ends(), stream.channel_axis))


def one_pass(stream: Stream) -> Iterator[Batch]:
    """All of a stream in long batches that depend only on its examples. It shows its progress."""
    size = batch_size_for(pair_of(stream.ends()), most=_MOST_IN_A_STEP)
    return with_progress(rebatched(stream.parts(), size), stream.length)
