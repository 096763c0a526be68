"""A sweep file's YAML, read so that each value is still text and still knows its line."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from cocolib.core.calls import rejoined
from cocolib.core.checks import choice, count
from cocolib.workflow.results.parameters import check_commas, unset

_MOST_BYTES = 10**6


@dataclass(frozen=True)
class Scalar:
    """One value, as it was typed."""

    text: str
    quoted: bool
    line: int

    @classmethod
    def of(cls, node: yaml.Node) -> "Scalar":
        """The value of a node, which must be no list or section."""
        if not isinstance(node, yaml.ScalarNode):
            raise ValueError("expected a value here, and no list or section")
        return cls(node.value.strip(), bool(node.style), line_of(node))

    @property
    def blank(self) -> bool:
        """Whether it sets nothing."""
        return self.text in ("", "~") or unset(self.text)

    @property
    def source(self) -> str:
        """The text as Python would write it, in quotes if it had them."""
        return repr(self.text) if self.quoted else self.text


Value = Scalar | list[Scalar]


def line_of(node: yaml.Node | None) -> int:
    """The line at which a node starts, from 1. What is missing is missing at line 1."""
    return node.start_mark.line + 1 if node else 1


def _syntax_error(path: Path, error: yaml.MarkedYAMLError) -> ValueError:
    """PyYAML gives the place where it stopped, and often that of what it was reading."""
    message = f"{path}, line {error.problem_mark.line + 1}: this is not YAML: {error.problem}"
    if error.context_mark:
        message += f", {error.context} that starts at line {error.context_mark.line + 1}"
    content = path.read_bytes()
    if b"\t" in content:
        message += ". YAML takes spaces, not tabs."
    elif "\N{NO-BREAK SPACE}".encode() in content:
        message += ". The file has no-break spaces, as from a web page. Make them plain spaces."
    return ValueError(message)


class YamlFile:
    """A file of YAML in UTF-8 or UTF-16, whose faults are given with their lines."""

    def __init__(self, path: Path) -> None:
        count(path.stat().st_size, f"the size of {path} in bytes", least=0, most=_MOST_BYTES)
        self.path = path
        content = path.read_bytes()
        try:
            self.root = yaml.compose(content, yaml.BaseLoader)
        except RecursionError:
            raise ValueError(f"{path}: its lists are nested too deeply") from None
        except yaml.MarkedYAMLError as error:
            raise _syntax_error(path, error) from None
        except yaml.reader.ReaderError as error:
            line = content.count(b"\n", 0, error.position) + 1
            cause = f"this is not text in UTF-8 ({error.reason}). Save the file as UTF-8."
            raise ValueError(f"{path}, line {line}: {cause}") from None

    @contextlib.contextmanager
    def at(self, line: int) -> Iterator[None]:
        """Give a fault within the block as one at this line."""
        try:
            yield
        except (ValueError, OSError) as error:
            raise ValueError(f"{self.path}, line {line}: {error}") from None

    def section(
        self, node: yaml.Node | None, what: str, known: Iterable[str], *, arguments: bool = False
    ) -> dict[str, yaml.Node]:
        """The entries of a mapping, under the known names that its keys spell.

        Args:
            node: The mapping. One that is missing or blank has no entries.
            what: What a key is called in a message.
            known: The names that keys may spell, in any case.
            arguments: Whether a key may be ``NAME.ARGUMENT``.
        """
        if node is None or (isinstance(node, yaml.ScalarNode) and Scalar.of(node).blank):
            return {}
        with self.at(line_of(node)):
            if not isinstance(node, yaml.MappingNode):
                raise ValueError(f"expected lines of `{what}: value`, with a space after the colon")
        entries = {}
        for key, value in node.value:
            with self.at(line_of(key)):
                text = Scalar.of(key).text
                head, dot, argument = text.partition(".")
                if dot and not (arguments and argument.isidentifier()):
                    raise ValueError(f"{text} is no {what}, nor as in architectures.width")
                name = choice(what, head, known) + dot + argument
                if name in entries:
                    raise ValueError(f"{name} is given twice")
            entries[name] = value
        return entries


def _items(nodes: list[yaml.Node]) -> list[Scalar]:
    """A list's values. YAML has already cut any ``[0,001]`` or ``[rotation(0, 30)]`` in two."""
    for first, second in itertools.pairwise(nodes):
        if second.start_mark.index == first.end_mark.index + 1:  # only a comma is between them
            check_commas(f"{Scalar.of(first).text},{Scalar.of(second).text}")
    items: list[Scalar] = []
    for item in map(Scalar.of, nodes):
        if items and _is_open_call(items[-1]):
            start = items.pop()
            item = Scalar(f"{start.text}, {item.source}", False, start.line)
        items.append(item)
    return items


def _is_open_call(value: Scalar) -> bool:
    """Whether a value is the start of a call that YAML has cut, as ``rotation(0`` is."""
    return not value.quoted and value.text.count("(") > value.text.count(")")


def value_of(node: yaml.Node) -> Value:
    """One value, or one list of them."""
    return _items(node.value) if isinstance(node, yaml.SequenceNode) else Scalar.of(node)


def split(value: Scalar) -> list[Scalar]:
    """The items of ``a, b``, which is a list even without brackets, unless it is in quotes."""
    if value.quoted:
        return [value]
    check_commas(value.text)
    if re.fullmatch(r"\d{1,3}(,\d{3})+", value.text):
        raise ValueError(f"is {value.text} one number or several? Drop the comma, or add [ ].")
    texts = rejoined(value.text.split(","), ",")
    return [Scalar(text.strip(), False, value.line) for text in texts]


def alternatives(node: yaml.Node) -> list[Value]:
    """The values along one axis of a grid. Each may be a list itself, as in ``[[0, 1], 2]``."""
    if not isinstance(node, yaml.SequenceNode):
        return [*split(Scalar.of(node))]
    if not node.value:
        raise ValueError("the list is empty; give at least one value")
    values: list[Value] = []
    groups = itertools.groupby(node.value, lambda item: isinstance(item, yaml.SequenceNode))
    for are_lists, nodes in groups:
        if are_lists:
            values += map(value_of, nodes)
        else:
            values += _items(list(nodes))
    return values
