"""The book's Sphinx extension: links to the API reference, Colab buttons, and a shorter PDF."""

import re
from collections.abc import Mapping
from typing import Any

from docutils import nodes  # type: ignore[import-untyped]
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode

import cocolib
from cocolib.workflow import catalogue

_NAME_OR_CALL = re.compile(r"(?P<package>cc\.|cocolib\.)?(?P<name>\w+(\.\w+)*)(?P<call>\(.*\))?")
_OBJECTS_REPR = re.compile(r"<[^<>]*>")  # such as <factory>, or <function f>
_NEVER_LINKED_IN = nodes.reference, nodes.title, addnodes.desc_signature
_AFTER_THE_CONTENTS_ARE_NOTED = 1000  # a priority among the handlers of an event
_AFTER_THE_THEMES_BUTTONS = 600


def _could_be_another_thing(word: str) -> bool:
    """Whether a bare word such as ``train`` may well be a split, a column or an experiment."""
    if word in catalogue.experiments():
        return True
    return word.islower() and "_" not in word and word not in cocolib.__all__


def documented_name(code: str, kinds: Mapping[str, str]) -> str | None:
    """The full name of the function or class that some inline code stands for, if that is clear.

    Args:
        code: A name or a call, as the prose has it.
        kinds: The kind of each documented object, such as ``function``, under its full name.

    Examples:
        >>> kinds = {"cocolib.certify": "function", "cocolib.training.train": "function"}
        >>> documented_name("cc.certify(learn, images, labels)", kinds)
        'cocolib.certify'
        >>> print(documented_name("train", kinds))
        None
    """
    match = _NAME_OR_CALL.fullmatch(code)
    if not match:
        return None
    name = match["name"]
    is_dotted = "." in name
    is_bare = not (is_dotted or match["package"] or match["call"])
    if is_bare and _could_be_another_thing(name):
        return None
    wanted = ("function", "class", "method") if is_dotted else ("function", "class")
    found = [full for full, kind in kinds.items() if kind in wanted and full.endswith(f".{name}")]
    if f"cocolib.{name}" in found:
        return f"cocolib.{name}"
    return found[0] if len(found) == 1 else None


def _may_be_linked(node: nodes.Element) -> bool:
    """Whether a node is outside every link, heading and signature."""
    parent = node.parent
    return parent is None or (not isinstance(parent, _NEVER_LINKED_IN) and _may_be_linked(parent))


def _link_names(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """Link each function or class that a page names in its prose to the API reference."""
    if app.builder.format != "html":
        return
    objects = app.env.domaindata["py"]["objects"]
    kinds = {name: entry.objtype for name, entry in objects.items() if not entry.aliased}
    for code in list(doctree.findall(nodes.literal)):
        name = documented_name(code.astext(), kinds)
        if name and _may_be_linked(code):
            target = objects[name]
            link = make_refnode(app.builder, page, target.docname, target.node_id, [], name)
            code.parent.replace(code, link)
            link.append(code)


def _hide_unprintable_defaults(
    _app: Sphinx, _kind: str, _name: str, _thing: Any, _options: Any, signature: str, returns: str
) -> tuple[str, str] | None:
    """Write ``...`` for a default that is not Python, or Sphinx shows the signature as raw text."""
    return (_OBJECTS_REPR.sub("...", signature), returns) if signature else None


def _keep_to_the_main_path(app: Sphinx, doctree: nodes.document) -> None:
    """Take the other pages out of the PDF's contents.

    Sphinx still reads those pages, so it knows their labels. A link to one is printed as text.
    """
    if app.builder.format != "latex":
        return
    main_path = app.config.cocolib_main_path
    for toctree in list(doctree.findall(addnodes.toctree)):
        toctree["includefiles"] = [page for page in toctree["includefiles"] if page in main_path]
        if not toctree["includefiles"]:  # or its caption would become an empty part
            wrapper = toctree.parent
            wrapper.parent.remove(wrapper)


def _add_colab_button(
    app: Sphinx, page: str, _template: str, context: dict[str, Any], _doctree: Any
) -> None:
    """Give a notebook's page a button that opens the reader's copy of it on Colab."""
    if not app.config.cocolib_colab or context.get("page_source_suffix") != ".ipynb":
        return
    button = {
        "type": "link",
        "url": f"{app.config.cocolib_colab}/{page.removeprefix('book/')}.ipynb",
        "tooltip": "Open in Colab",
        "text": "Colab",
        "label": "colab",
    }
    context["header_buttons"].insert(0, button)


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extension. `site.prepare` gives its two settings their values."""
    app.add_config_value("cocolib_main_path", [], "env")
    app.add_config_value("cocolib_colab", "", "html")
    app.connect("autodoc-process-signature", _hide_unprintable_defaults)
    app.connect("doctree-read", _keep_to_the_main_path, priority=_AFTER_THE_CONTENTS_ARE_NOTED)
    app.connect("doctree-resolved", _link_names)
    app.connect("html-page-context", _add_colab_button, priority=_AFTER_THE_THEMES_BUTTONS)
    return {"parallel_read_safe": True}
