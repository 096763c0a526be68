"""The frame around a figure or a table: its title, its caption, and the files to take away.

An output carries its files as data links, so they work in any notebook. `files` reads them back.
"""

import base64
import html
import re
from collections.abc import Mapping
from typing import Any

from IPython.display import display

_ORIGIN = re.compile(r"((?:Recorded run|This run|Published)(?: \(.*?\))?)(?:[.:,] |\.?$)(.*)", re.S)
LINK = re.compile(r'<a download="[^"]*\.(\w+)" href="data:[^,]*,([^"]*)">')
_FORMAT_NAMES = {"csv": "CSV", "svg": "SVG", "pdf": "PDF", "tex": "LaTeX"}
_MEDIA_TYPES = {
    "csv": "text/csv",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "tex": "text/x-tex",
}
_SMALL = "margin:0.3rem 0;font-size:0.85rem;text-align:left"
END_OF_FILES = "<!-- end of files -->"


def data_link(content: bytes, extension: str) -> str:
    """A URL that holds a whole file."""
    return f"data:{_MEDIA_TYPES[extension]};base64,{base64.b64encode(content).decode()}"


def titled(caption: str) -> tuple[str, str]:
    """Which run a caption is about, if it starts by saying so, and the rest of it.

    >>> titled("This run (MNIST, reduced): errors by epoch.")
    ('This run (MNIST, reduced)', 'Errors by epoch.')
    """
    found = _ORIGIN.fullmatch(caption)
    if not found:
        return "", caption
    title, rest = found.groups()
    if re.match(r"[a-z]{2}", rest):  # a word, where a single letter would be a symbol
        rest = rest[0].upper() + rest[1:]
    return title, rest


def framed(
    kind: str, body: str, caption: str, contents: Mapping[str, bytes], *, frame: str = ""
) -> None:
    """Display a ``figure`` or a ``table``, with a link for each extension in `contents`.

    For a slider, `frame` says which picture its files hold.
    """
    title, rest = titled(caption)
    links = " · ".join(
        f'<a download="{kind}.{extension}" href="{data_link(content, extension)}">'
        f"{_FORMAT_NAMES[extension]}</a>"
        for extension, content in contents.items()
    )
    parts = [
        f"<p class='coco-title' style='{_SMALL}'><b>{html.escape(title)}</b></p>" if title else "",
        body,
        f"<figcaption class='coco-caption' style='{_SMALL}'>{html.escape(rest)}</figcaption>",
        f"<div class='coco-files' style='{_SMALL}'>{links}{END_OF_FILES}</div>",
    ]
    page = f"<figure class='coco-figure' style='margin:0.6rem 0'>{''.join(parts)}</figure>"
    facts = {"cocolib": {"kind": kind, "title": title, "caption": rest, "frame": frame}}
    display({"text/html": page, "text/plain": caption}, metadata=facts, raw=True)


def facts(output: Mapping[str, Any]) -> dict[str, str]:
    """The ``kind``, ``title``, ``caption`` and ``frame`` of what `framed` made. Otherwise empty."""
    return output.get("metadata", {}).get("cocolib", {})


def files(output: Mapping[str, Any]) -> dict[str, bytes]:
    """The files of an output that `framed` made, by their extensions."""
    links = LINK.findall(output["data"]["text/html"])
    return {extension: base64.b64decode(content) for extension, content in links}
