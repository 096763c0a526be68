"""The figures and tables of the report on one network."""

import textwrap

import pandas as pd
from torch import Tensor

from cocolib.experiments.manual.report import SHOWN, Report
from cocolib.experiments.normbounds.shared import drawing
from cocolib.generalization.certificates.formulas import percent
from cocolib.generalization.diagnosis import MEASURES
from cocolib.workflow.base import Row, one_run
from cocolib.workflow.report import figures, show

_TITLE_WIDTH = 13  # characters
_UNITS = {"rotation": "degrees", "shear": "degrees", "scale": "factor", "translation": "pixels"}


def _name(value: str) -> str:
    return show.literal(figures.NAMES[value])


def headline(rows: pd.DataFrame) -> None:
    """Say which network and images these are, and which transform changes the most answers."""
    worst = rows.loc[rows.changed.idxmax()]
    network = " with ".join(_name(worst[name]) for name in ("model", "weights") if name in worst)
    seen = "" if pd.notna(worst.holdout_bound) else " of its training"
    images = f"{worst.before_count}{seen} images from {_name(worst.dataset)}"
    if rows.constant.all():
        finding = "**It gives them all one class, so it is constant here, and not invariant.**"
    else:
        transform = _name(worst["transform"])
        finding = f"Its class changes most under {transform}: on {worst.changed:.0%} of them."
    show.text(f"This is {network}, on {images}. {finding}")


def _rate(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    columns = {name: "value", f"{name}_low": "low", f"{name}_high": "high"}
    return rows.reindex(columns=list(columns)).rename(columns=columns).astype(float)


def curves(rows: pd.DataFrame) -> None:
    """A panel for each of our transforms that was taken at fixed values, and a table of all."""
    if {"family", "back"} <= set(rows):
        groups = rows.groupby("family")
        picture, axes = figures.panels(len(groups), columns=3, height=2.3, sharey=True)
        for panel, (family, part) in zip(axes, groups, strict=True):
            curve = _rate(part, "changed").set_index(part["at"])
            curve.loc[1 if family == "scale" else 0] = 0  # the identity changes nothing
            curve, back = curve.sort_index(), _rate(part, "back")
            figures.band(panel, curve.index, curve, marker="o", label="transformed")
            panel.vlines(part["at"], back.low, back.high, color=figures.ORANGE)
            panel.plot(part["at"], back.value, "s", color=figures.ORANGE, label="there and back")
            panel.set(title=family, xlabel=_UNITS[family], ylim=(-0.03, 1.03))
        axes[0].set_ylabel("share that change class")
        figures.legend(picture)
        beyond = int((rows.changed_low > rows.back_high).sum())
        show.figure(
            picture,
            f"Transforms that clearly change more images than their control does: {beyond} of "
            f"{rows.back.count()}. Bands and bars are 95% intervals over images.",
            alt="For each kind of transform, the share of images that change class against its "
            "size, with a point for the control.",
        )
    spans = [f"{row.changed_low:.3f} to {row.changed_high:.3f}" for row in rows.itertuples()]
    table = rows.assign(interval=spans).set_index(rows["transform"].map(figures.NAMES))
    table = table.reindex(columns=["changed", "interval", "back", "kappa", "similarity", "classes"])
    numbers = dict.fromkeys(("back", "kappa", "similarity"), float)
    show.table(table.astype(numbers).rename(columns={"kappa": "κ", "classes": "classes given"}))


def _viewable(image: Tensor) -> Tensor:
    """An image with any number of channels, as grey or RGB."""
    image = image.clamp(0, 1)
    return image.permute(1, 2, 0) if len(image) == 3 else image.mean(0)


def _title(name: str) -> str:
    """A class's name, on lines short enough to stand above a small picture."""
    return textwrap.fill(name, _TITLE_WIDTH, max_lines=2, placeholder="…")


@one_run()
def changes(unit: Report, rows: list[Row]) -> None:
    """Images that change, under the mildest transform that changes `SHOWN` of them."""
    row = min(rows, key=lambda row: (-len(row["log"]["index"]), row["changed"]))
    if not (log := row["log"])["index"]:
        show.text("No image changes its class.")
        return
    picture, axes = figures.panels(2 * SHOWN, columns=SHOWN, height=1.3)
    for panel in axes:
        panel.set_axis_off()
    halves = {"before": axes[:SHOWN], "after": axes[SHOWN:]}
    both = unit.pictures(row["transform"], log["index"])
    for (name, panels), images in zip(halves.items(), both, strict=True):
        for panel, image, label in zip(panels, images, log[name], strict=False):
            panel.imshow(_viewable(image), cmap="gray", vmin=0, vmax=1)
            panel.set_title(_title(unit.class_name(label)), parse_math=False)
    show.figure(
        picture,
        f"The first images that change under {figures.NAMES[row['transform']]}, before any "
        "preprocessing: as they are above, and transformed below.",
        alt="Two rows of images, each with the class that the network gives it.",
    )


def _disagreement(row: pd.Series) -> None:
    show.text(
        f"**Bound by disagreement.** The reference's true error is at most "
        f"{percent(row.reference_bound)}, and the two disagree on {row.disagreement_count:,} of "
        f"{row.disagreement_n:,} unlabelled images. So this network's true error is at most "
        f"{percent(row.disagreement_bound)}, with probability {1 - row.disagreement_delta:g}. That "
        "holds if the reference's file is right, and these images are independent draws from the "
        "distribution of its sample that had no part in training or choosing either model."
    )


def measures(rows: pd.DataFrame) -> None:
    row = rows.iloc[0]
    values = {name: f"{row[name]:,.4g}" for name in MEASURES if pd.notna(row.get(name))}
    values |= {"parameters": f"{row.parameters:,}"} if "parameters" in values else {}
    show.table(pd.DataFrame(values.items(), columns=["measure", "value"]))
    if pd.notna(row.holdout_bound):
        show.text(
            f"**Hold-out bound.** It gets {row.holdout_errors:,} of {row.holdout_n:,} unseen "
            f"images wrong, so its true error is at most {percent(row.holdout_bound)}, with "
            f"probability {1 - row.delta:g}. That holds if they had no part in choosing it."
        )
        if row.holdout_left_out:
            show.text(
                f"{row.holdout_left_out:,} test images are training images too, and are left out."
            )
    if pd.notna(row.get("disagreement_bound")):
        _disagreement(row)
    if pd.notna(row.rho):
        total = row.margin_error + row.sharper_gap
        show.text(
            f"**Norm bound.** ρ is {row.rho:,.4g}. The margin error of {row.margin_error:.3f} plus "
            f"the sharper gap is {total:,.4g}, with probability 0.999."
            + (" That is above 1, so it promises nothing." if total > 1 else "")
        )
    drawing.missing(rows)
