"""The frame around a figure or a table: its title, its caption, and the files to take away.

An output carries its `Facts` as metadata and its files as data links, so both travel with any
notebook. `facts` and `files` read them back.
"""

import base64
import dataclasses
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from cocolib.workflow.report.items import number_of
from cocolib.workflow.report.shown import Origin

LINK = re.compile(r'<a download="[^"]*\.(?P<extension>\w+)" href="data:[^,]*,([^"]*)">')
_FORMAT_NAMES = {"csv": "CSV", "svg": "SVG", "pdf": "PDF", "tex": "LaTeX"}
_MEDIA_TYPES = {
    "csv": "text/csv",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "tex": "text/x-tex",
}
_SMALL = "margin:0.3rem 0;font-size:0.85rem;text-align:left"
END_OF_FILES = "<!-- end of files -->"


@dataclass(frozen=True)
class Facts:
    """What an output is, for the code that publishes or exports it."""

    kind: str
    """``figure`` or ``table``."""
    caption: str
    title: str = ""
    """The label of its run."""
    origin: str = ""
    """The `Origin` of its run. It is empty if the chapter's own cells computed the numbers."""
    preset: str = ""
    command: str = ""
    item: str = ""
    """The name of the paper's table or figure that it is, if it is one."""
    folded: bool = False
    frame: str = ""
    """For a slider, which of its pictures the files hold."""
    tabular: str = ""
    """For a table, its LaTeX without the caption."""

    @property
    def is_own(self) -> bool:
        """Whether it shows the notebook's own run of the experiment."""
        return self.origin == Origin.THIS_RUN

    @property
    def titled_caption(self) -> str:
        """The title and the caption, as one text."""
        return f"{self.title}. {self.caption}".strip() if self.title else self.caption


def data_link(content: bytes, extension: str) -> str:
    """A URL that holds a whole file."""
    return f"data:{_MEDIA_TYPES[extension]};base64,{base64.b64encode(content).decode()}"


def framed(body: str, about: Facts, contents: Mapping[str, bytes]) -> None:
    """Display a figure or a table, with a link for each extension in `contents`."""
    links = " · ".join(
        f'<a download="{about.item or about.kind}.{extension}" '
        f'href="{data_link(content, extension)}">{_FORMAT_NAMES[extension]}</a>'
        for extension, content in contents.items()
    )
    title = html.escape(about.title)
    caption = html.escape(about.caption)
    parts = [
        body,
        f"<figcaption class='coco-caption' style='{_SMALL}'>{caption}</figcaption>",
        f"<div class='coco-files' style='{_SMALL}'>{links}{END_OF_FILES}</div>",
    ]
    if title and not about.folded:
        parts.insert(0, f"<p class='coco-title' style='{_SMALL}'><b>{title}</b></p>")
    page = f"<figure class='coco-figure' style='margin:0.6rem 0'>{''.join(parts)}</figure>"
    if about.folded:
        subject = number_of(about.item) if about.item else f"the {about.kind}"
        summary = f"<summary style='{_SMALL};cursor:pointer'>{title}: {subject}</summary>"
        page = f"<details class='coco-folded' style='margin-bottom:1rem'>{summary}{page}</details>"
    metadata = {"cocolib": dataclasses.asdict(about)}
    display({"text/html": page, "text/plain": about.titled_caption}, metadata=metadata, raw=True)


def is_framed(output: Mapping[str, Any]) -> bool:
    """Whether `framed` made this output of a notebook's cell."""
    return "origin" in output.get("metadata", {}).get("cocolib", {})


def is_outdated(output: Mapping[str, Any]) -> bool:
    """Whether this is a figure or a table of cocolib 0.2, which did not note where it came from."""
    return "cocolib" in output.get("metadata", {}) and not is_framed(output)


def facts(output: Mapping[str, Any]) -> Facts:
    """The facts of an output that `framed` made."""
    return Facts(**output["metadata"]["cocolib"])


def files(output: Mapping[str, Any]) -> dict[str, bytes]:
    """The files of an output that `framed` made, by their extensions."""
    links = LINK.findall(output["data"]["text/html"])
    return {extension: base64.b64decode(content) for extension, content in links}
