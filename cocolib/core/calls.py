"""Names that carry arguments, such as ``net.py:make(width=8)``. They are read, and never run."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

_CALL = re.compile(
    r"""
    (?P<head>
        [\w-]+ (?=[^:]*$)   # one of our names, such as rotation
        | .+? : \s* [\w.]+  # or the user's, such as net.py:make
    )
    \s*
    (?P<brackets> \( .* )
    """,
    re.DOTALL | re.VERBOSE,
)
_WORDS = {"true": True, "false": False, "null": None}  # as YAML spells them


def literal(source: str | ast.expr) -> Any:
    """A Python literal, or one of YAML's words."""
    node = ast.parse(source.strip(), mode="eval").body if isinstance(source, str) else source
    if isinstance(node, ast.Name) and node.id.lower() in _WORDS:
        return _WORDS[node.id.lower()]
    return ast.literal_eval(node)


def _arguments(brackets: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The positional and the keyword arguments in a text such as ``(2, width=8)``."""
    call = ast.parse(f"f{brackets}", mode="eval").body
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("something follows the brackets")
    keywords = {}
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg in keywords:
            raise ValueError("a keyword is repeated, or is given by **")
        keywords[keyword.arg] = literal(keyword.value)
    return tuple(map(literal, call.args)), keywords


@dataclass(frozen=True)
class Call:
    """A name and its arguments. As text it has one spelling, however it was typed.

    >>> print(Call.of("net.py:make( 2, width=8,bias=false )"), Call.of("rotation()"))
    net.py:make(2, bias=False, width=8) rotation
    """

    head: str
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: str) -> "Call":
        """Read a name. One without brackets has no arguments."""
        found = _CALL.fullmatch(name.strip())
        if not found:
            return cls(name)
        try:
            arguments, keywords = _arguments(found["brackets"])
        except (SyntaxError, ValueError, TypeError):
            raise ValueError(
                f"The arguments in {name!r} must be numbers, text in quotes, true, false or lists "
                "of those, each given once, as in net.py:make(width=8, kind='deep')."
            ) from None
        return cls(found["head"], arguments, keywords)

    def __str__(self) -> str:
        parts = [*map(repr, self.arguments)]
        parts += [f"{key}={value!r}" for key, value in sorted(self.keywords.items())]
        return f"{self.head}({', '.join(parts)})" if parts else self.head


def _is_unclosed(text: str) -> bool:
    return text.count("(") > text.count(")")


def rejoined(pieces: Iterable[str], separator: str) -> list[str]:
    """The items of a list that was cut at every separator, even inside a call's brackets.

    >>> rejoined("rotation(0,30),scale".split(","), ",")
    ['rotation(0,30)', 'scale']
    """
    items: list[str] = []
    for piece in pieces:
        if items and (_is_unclosed(items[-1]) or piece.startswith("(")):
            items[-1] += separator + piece
        else:
            items.append(piece)
    return items
