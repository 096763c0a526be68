"""Find which files of a folder are examples, and the split and class of each."""

import warnings
from collections.abc import Collection
from pathlib import Path

from cocolib.data import pictures
from cocolib.data.classes import HOW_TO_LIST, Classes, listed_names
from cocolib.data.readers import MissingSplit, files, is_hidden

ClassOf = dict[Path, str]
"""The files of one split, in order, each with the name of its class."""

_Places = dict[Path, tuple[str, ...]]
"""Files, each with the names of the folders that lead to it from the data set's own."""

_TRAIN = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")

_NOTES = {
    *(".txt", ".md", ".rst", ".html", ".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xmp"),
    *(".yaml", ".yml", ".toml", ".ini", ".db", ".aae", ".py", ".ipynb", ".sh", ".md5", ".sha256"),
}
_NOTE_NAMES = {"readme", "license", "licence", "icon\r"}
"""Such files are never examples. Any other file in a class's folder must be an image."""


def find_splits(root: Path, wanted: str, classes: Classes) -> dict[str, ClassOf]:
    """The files of the splits ``train`` and ``test``, of which the `wanted` one must have some.

    The root holds either a folder for each class, or a folder of those for each split.
    """
    places = {path: path.parts[len(root.parts) : -1] for path in files(root) if not _is_note(path)}
    images = {path: at for path, at in places.items() if path.suffix.lower() in pictures.suffixes()}
    tops = {at[0] for at in places.values() if at}
    tops_are_listed = tops <= set(listed_names(classes))
    train = None if tops_are_listed and len(tops) > 1 else _split_folder(places, _TRAIN)
    if train:
        test = _split_folder(places, _TEST)
        if not test:
            _check_train_is_no_class(root, images)
        splits = {"train": _classes_in(places, train), "test": _classes_in(places, test)}
    else:
        if not tops_are_listed:
            _check_classes_are_no_splits(root, places)
        splits = {"train": {path: at[0] for path, at in places.items() if at}, "test": {}}
    if not splits[wanted]:
        raise _no_images(root, wanted, splits["train"])
    if classes is None:
        _check_no_empty_class(root, train, set(splits["train"].values()))
    _mention_unused(sorted(images.keys() - splits["train"].keys() - splits["test"].keys()))
    return splits


def find_images(root: Path) -> list[Path]:
    """The files of a folder of unlabelled images, at any depth."""
    paths = [path for path in files(root) if not _is_note(path)]
    if not paths:
        raise ValueError(f"{root} holds no images")
    return paths


def is_flat(root: Path) -> bool:
    """Whether a folder has no folders in it, and so no classes."""
    return not _folders(root)


def split_folders(root: Path) -> list[str]:
    """The names of the folders in this one that are splits. A class may be called "train" too."""
    folders = _folders(root)
    named_so = [folder for folder in folders if folder.name.lower() in _TRAIN + _TEST]
    has_training = any(folder.name.lower() in _TRAIN for folder in named_so)
    are_splits = len(named_so) > 1 or any(_folders(folder) for folder in named_so)
    return [folder.name for folder in named_so] if has_training and are_splits else []


def _is_note(path: Path) -> bool:
    return path.suffix.lower() in _NOTES or path.name.lower() in _NOTE_NAMES


def _folders(root: Path) -> list[Path]:
    return sorted(path for path in root.iterdir() if path.is_dir() and not is_hidden(path))


def _split_folder(places: _Places, names: tuple[str, ...]) -> str | None:
    """The first of these names that, in any case, is a folder which holds folders of images."""
    nested = {at[0].lower() for at in places.values() if len(at) > 1}
    return next((name for name in names if name in nested), None)


def _classes_in(places: _Places, split_folder: str | None) -> ClassOf:
    nested = {path: at for path, at in places.items() if len(at) > 1}
    return {path: at[1] for path, at in nested.items() if at[0].lower() == split_folder}


def _check_train_is_no_class(root: Path, images: _Places) -> None:
    """A class called "train" that has folders of its own looks like a split."""
    holding_images = {at[0] for at in images.values() if len(at) == 1}
    others = sorted(name for name in holding_images if name.lower() not in _TRAIN + _TEST)
    if others:
        raise ValueError(
            f"{root}: the folder 'train' may be a split, or a class like {others[0]!r}. If it is a "
            f"split, give its own path. If it is a class, say so. {HOW_TO_LIST}"
        )


def _check_classes_are_no_splits(root: Path, places: _Places) -> None:
    """Folders that all hold the same folders may be splits under other names."""
    inside: dict[str, set[str]] = {}  # the folders in each class's folder
    for at in places.values():
        if at:
            inside.setdefault(at[0], set()).update(at[1:2])
    names = sorted(inside)
    if len(names) > 1 and all(name.lower() in _TRAIN + _TEST for name in names):
        raise ValueError(f"{root}: each of {names} must hold a folder for each class")
    in_every_one = set.intersection(*inside.values())
    in_test = {folder for name in names if name.lower() in _TEST for folder in inside[name]}
    if len(in_every_one) > 1 or in_test:
        raise ValueError(
            f"{root}: the classes may be {names[:5]}, or the folders in those, "
            f"{sorted(in_every_one | in_test)[:5]}. For the inner ones, give the path of the "
            "folder that holds them, or lay them out as train/CLASS and test/CLASS. For the outer "
            f"ones, say so. {HOW_TO_LIST}"
        )


def _check_no_empty_class(root: Path, train: str | None, names: Collection[str]) -> None:
    """A folder without images may or may not be a class, which moves the numbers after it."""
    parents = [path for path in _folders(root) if path.name.lower() == train] or [root]
    for parent in parents:
        for folder in _folders(parent):
            if folder.name not in names and folder.name < max(names):
                raise ValueError(
                    f"{folder} holds no images, so it may or may not be a class. Remove it, or "
                    f"say which. {HOW_TO_LIST}"
                )


def _no_images(root: Path, split: str, training: ClassOf) -> ValueError:
    """The error for an empty split. The test split is missing only if nothing has its name."""
    place = root
    if split == "test" and training:
        classes = set(training.values())
        named_so = [path for path in root.iterdir() if path.name.lower() in _TEST]
        candidates = [path for path in named_so if path.name not in classes]
        if not candidates:
            return MissingSplit(
                f"{root} has no test split. Lay it out as train/CLASS and test/CLASS."
            )
        place = candidates[0]
    return ValueError(
        f"{place} must hold a folder of images for each class, but none was found. Images that "
        "have no labels are read by load_images."
    )


def _mention_unused(paths: list[Path]) -> None:
    if paths:
        warnings.warn(
            f"Skipped {len(paths):,} images that are in no class of the training or test split, "
            f"such as {paths[0]}.",
            stacklevel=2,
        )
