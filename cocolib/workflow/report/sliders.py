"""Sliders: over frames drawn in advance, which need no kernel, and live ones, which compute."""

import html
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from IPython.display import display

_SHOW_FRAME = (
    "const frames = [...this.closest('.coco-frames').querySelectorAll('.coco-frame')];"
    "frames.forEach((frame, i) => frame.hidden = i != this.value);"
    "this.ariaValueText = this.nextElementSibling.textContent = frames[this.value].dataset.name"
)
_ROW = "display:flex;flex-wrap:wrap;gap:0 0.7rem;align-items:center;margin:0.3rem 0"

_FRAMES = ".jp-OutputArea-child:has(.coco-fallback)"
_WIDGET = "> .jp-OutputArea-output:not([data-mime-type])"  # text and errors have a type
_CONNECTED = ".coco-live:not(.jupyter-widgets-disconnected)"
_NO_KERNEL = ".jp-NotebookPanel:has(.jp-Notebook-ExecutionIndicator[data-status=unknown])"
FRAMES_OR_LIVE = f"""<style class='coco-fallback'>
{_FRAMES}:has(+ * {_CONNECTED}):not({_NO_KERNEL} *),
{_FRAMES} + :has({_WIDGET}):not(:has({_CONNECTED})),
{_NO_KERNEL} .coco-live {{display: none}}
</style>"""
"""For JupyterLab, where a live slider follows its frames: show it while its kernel runs, and the
frames otherwise. No other kind of output is hidden, so an error always shows."""


def over_frames(name: str, frames: Mapping[str, str], start: str) -> str:
    """The HTML of a native slider that shows one of these pieces of HTML at a time."""
    name = html.escape(name)
    first = html.escape(start)
    control = (
        f'<input type="range" min="0" max="{len(frames) - 1}" value="{list(frames).index(start)}" '
        f'aria-label="{name}" aria-valuetext="{first}" autocomplete="off" '
        f'style="flex:1;min-width:6rem;max-width:22rem" oninput="{_SHOW_FRAME}">'
    )
    parts = [f"<label style='{_ROW}'>{name} {control}<b>{first}</b></label>"]
    for key, frame in frames.items():
        attributes = f'class="coco-frame" data-name="{html.escape(key)}"'
        if key != start:
            attributes += " hidden"
        parts.append(f"<div {attributes}>{frame}</div>")
    return f"<div class='coco-frames'>{''.join(parts)}</div>"


def _widget(name: str, values: Any, start: Any) -> Any:
    """A slider over a list of `values`, or over a tuple (least, most, step)."""
    import ipywidgets  # slow to import, and a build never needs it

    options = {
        "description": name.replace("_", " "),
        "value": start,
        "continuous_update": False,
        "style": {"description_width": "initial"},
        "layout": {"width": "30rem"},
    }
    if not isinstance(values, tuple):
        return ipywidgets.SelectionSlider(options=list(values), **options)
    least, most, step = values
    options |= {"min": least, "max": most, "step": step}
    if all(isinstance(value, int) for value in values):
        return ipywidgets.IntSlider(**options)
    decimals = max(0, -Decimal(str(step)).adjusted())
    return ipywidgets.FloatSlider(readout_format=f".{decimals}f", **options)


def live(
    draw: Callable[..., Any],
    controls: Mapping[str, Any],
    starts: Mapping[str, Any],
    show: Callable[[Any], None],
) -> None:
    """Display a slider for each argument in `controls`, and `show` what `draw` makes of them."""
    import ipywidgets

    widgets = {name: _widget(name, values, starts[name]) for name, values in controls.items()}
    output = ipywidgets.interactive_output(lambda **given: show(draw(**given)), widgets)
    display(ipywidgets.VBox([*widgets.values(), output]).add_class("coco-live"))
