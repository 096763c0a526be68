"""The book's MyST as the plain Markdown that any notebook viewer shows."""

import functools
import inspect
import pkgutil
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pybtex.backends.markdown import Backend
from pybtex.database.input.bibtex import Parser
from pybtex.richtext import Text
from pybtex.style.formatting.plain import Style

from cocolib.workflow import pages

CITED = "works-cited"
"""The id of the cell that lists a page's references."""

_BOX = re.compile(
    r"^(?P<fence>:{3,})\{(?P<kind>\w+)\} ?(?P<title>.*)\n"
    r"(?P<options>(?::\w+:.*\n)*)(?P<body>(?s:.*?))\n(?P=fence)$",
    re.MULTILINE,
)
_AUTODOC = re.compile(r"^\.\. auto(\w+):: (\S+)(?:\n +:members: (.+))?", re.MULTILINE)
_LINK_INTO_SITE = re.compile(r'<a href="(?!\w+:|#)[^"]*">(.*?)</a>')
_SHELL_BLOCK = re.compile(r"```bash\n(.*?)```", re.DOTALL)
_CHAPTER_PATH = re.compile(r"(?<![\w/])book/([\w/]+\.ipynb)")


def _box(match: re.Match[str]) -> str:
    """An admonition as a fold, or as one of Jupyter's coloured boxes."""
    kind, title, options = match["kind"], match["title"], match["options"]
    body = _BOX.sub(_box, match["body"])
    if kind != "admonition":
        heading = kind.capitalize()
        title = f"{heading}: {title}" if title else heading
    if "dropdown" in options:
        return f"<details><summary><b>{title}</b></summary>\n\n{body}\n\n</details>"
    if "tip" in options:
        colour = "success"
    elif kind == "warning":
        colour = "warning"
    else:
        colour = "info"
    return f'<div class="alert alert-{colour}">\n\n**{title}**\n\n{body}\n\n</div>'


def _summary(path: str) -> str:
    """A list item with a dotted name, and the first paragraph of its docstring if it has one."""
    found = pkgutil.resolve_name(path)
    docstring = inspect.getdoc(found) if callable(found) or inspect.ismodule(found) else None
    first_paragraph = (docstring or "").split("\n\n")[0]
    return " ".join([f"- `{path}`", *first_paragraph.splitlines()])


def _summaries(match: re.Match[str]) -> str:
    """A list of summaries, in place of a block of autodoc's directives."""
    paths = []
    for kind, name, members in _AUTODOC.findall(match[1]):
        if kind == "module" and members:
            paths += [f"{name}.{member}" for member in members.split(", ")]
        else:
            paths.append(name)
    return "\n".join(map(_summary, paths))


@dataclass(frozen=True)
class _Work:
    """An entry of the bibliography."""

    authors: str
    year: str
    in_full: str


@functools.cache
def _works(source: Path) -> dict[str, _Work]:
    """The bibliography by key, in the order of the authors' names."""
    entries = Parser().parse_file(str(source / "book/references.bib")).entries
    works = {}
    for formatted in Style().format_entries(list(entries.values())):
        entry = entries[formatted.key]
        names = [str(Text(" ").join(person.rich_last_names)) for person in entry.persons["author"]]
        works[formatted.key] = _Work(
            authors=f"{names[0]} et al." if len(names) > 2 else " and ".join(names),
            year=entry.fields.get("year", "undated"),
            in_full=formatted.text.render(Backend()).replace("\n", " "),
        )
    return works


@dataclass
class Writer:
    """Converts the text of one page, and notes what it cites."""

    page: str
    source: Path
    cited: list[str] = field(default_factory=list)

    def convert(self, text: str) -> str:
        """Some of the page's MyST as Markdown, whose links and commands work among the copies."""
        text = self._links(text)
        text = _SHELL_BLOCK.sub(self._commands, text)
        text = re.sub(r"\{cite:([pt])\}`([^`]*)`", self._citation, text)
        text = re.sub(r"(?s)```\{eval-rst\}(.*?)```", _summaries, text)
        text = text.replace("```{bibliography}\n```", self.listed(_works(self.source)))
        text = re.sub(r"(?m)^\([\w-]+\)=\n", "", text)  # a label has become its cell's id
        return _BOX.sub(_box, text).strip()

    def listed(self, keys: Collection[str]) -> str:
        """These works in full, by author."""
        works = _works(self.source)
        return "\n".join(f"- {work.in_full}" for key, work in works.items() if key in keys)

    def _commands(self, block: re.Match[str]) -> str:
        """A block of shell commands, made to run on the reader's copies of the chapters."""

        def among_the_copies(path: re.Match[str]) -> str:
            return path[1] if (self.source / path[0]).exists() else path[0]

        commands = _CHAPTER_PATH.sub(among_the_copies, block[1])
        if commands != block[1]:
            commands = f"# In the folder that holds start.ipynb\n{commands}"
        return f"```bash\n{commands}```"

    def _links(self, text: str) -> str:
        """The text, with each kind of link in the form that JupyterLab follows."""
        text = _LINK_INTO_SITE.sub(r"\1", text)  # only the built site has such a file
        text = re.sub(r"\{download\}`([^`]*) <([^`]*)>`", r"[\1](\2)", text)
        text = re.sub(r"\]\(([\w./-]+)\.md\)", r"](\1.ipynb)", text)
        return re.sub(r"\]\(#([\w-]+)\)", self._link_to_label, text)

    def _link_to_label(self, match: re.Match[str]) -> str:
        place = pages.labels(self.source).get(match[1])
        if place is None:
            raise ValueError(f"{self.page} links to #{match[1]}, and no page has that label")
        return f"]({pages.link(self.page, *place)})"

    def _citation(self, match: re.Match[str]) -> str:
        in_text = match[1] == "t"
        target = pages.link(self.page, self.page, CITED)
        links = []
        for key in match[2].replace(" ", "").split(","):
            self.cited.append(key)
            work = _works(self.source)[key]
            words = f"{work.authors} ({work.year})" if in_text else f"{work.authors}, {work.year}"
            links.append(f"[{words}]({target})")
        return "; ".join(links) if in_text else f"({'; '.join(links)})"
