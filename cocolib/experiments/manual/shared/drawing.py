"""The text, figures and tables of the report on one network."""

import textwrap

import pandas as pd
from torch import Tensor

from cocolib.experiments.manual import report_findings as findings
from cocolib.experiments.manual.report import Report
from cocolib.experiments.manual.shared.changes import SHOWN, pictures
from cocolib.generalization.certificates.formulas import percent
from cocolib.workflow.base import one_run
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import figures, show
from cocolib.workflow.report.names import NAMES, relabel
from cocolib.workflow.report.shown import Origin, Shown

_TITLE_WIDTH = 13  # characters
_AXIS_LABELS = {
    "rotation": "degrees",
    "shear": "degrees",
    "scale": "factor",
    "translation": "pixels",
}


def own_run(chapter: Chapter) -> Shown:
    """Run the report. It is about the user's network, so it has no record to stand beside."""
    run = chapter.run()
    relabel(chapter.labels)
    return Shown(run, Origin.THIS_RUN).sized(NAMES[run.parameters["dataset"][0]])


def _name(value: str) -> str:
    return show.literal(NAMES[value])


def headline(own: Shown) -> None:
    """Say which network and images these are, and which transform changes the most answers."""
    rows = own.run.table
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


def curves(own: Shown) -> None:
    """Draw a panel for each of our transforms that was taken at fixed values, if any was."""
    rows = findings.curves(own.run)
    if rows.empty:
        return
    families = rows.groupby("family")
    picture, axes = figures.panels(len(families), columns=3, height=2.3, sharey=True)
    for panel, (family, part) in zip(axes, families, strict=True):
        curve = part[~part.back]
        control = part[part.back]
        figures.band(panel, curve["at"].tolist(), curve, marker="o", label="transformed")
        panel.vlines(control["at"], control.low, control.high, color=figures.ORANGE)
        panel.plot(control["at"], control.value, "s", color=figures.ORANGE, label="there and back")
        panel.set(title=family, xlabel=_AXIS_LABELS[family], ylim=(-0.03, 1.03))
    axes[0].set_ylabel("share that change class")
    figures.legend(picture)

    rates = findings.consistency(own.run)
    beyond_control = (rates.changed_low > rates.back_high).sum()
    show.figure(
        picture,
        f"Transforms that clearly change more images than their control does: {beyond_control} of "
        f"{rates.back.count()}. Bands and bars are 95% intervals over images.",
        alt="For each kind of transform, the share of images that change class against its size, "
        "with a point for the control.",
        data=rows,
        run=own,
    )


def consistency(own: Shown) -> None:
    """Show a table with a row for each transform."""
    rows = findings.consistency(own.run)
    table = {
        "transform": rows["transform"].map(NAMES),
        "changed": rows.changed,
        "interval": [f"{r.changed_low:.3f} to {r.changed_high:.3f}" for r in rows.itertuples()],
        "back": rows.back,
        "κ": rows.kappa,
        "similarity": rows.similarity,
        "classes given": rows.classes,
    }
    caption = (
        "The share of images whose class changes, with its 95% interval. "
        "“Back” is that share for the control, which goes there and back again."
    )
    show.table(table, caption, data=rows, run=own)


def _viewable(image: Tensor) -> Tensor:
    """An image with any number of channels, as grey or RGB."""
    image = image.clamp(0, 1)
    return image.permute(1, 2, 0) if len(image) == 3 else image.mean(0)


def _title(name: str) -> str:
    """A class's name, on lines short enough to stand above a small picture."""
    return textwrap.fill(name, _TITLE_WIDTH, max_lines=2, placeholder="…")


@one_run()
def changed_images(own: Shown, report: Report) -> None:
    """Draw images whose class changes, before and after their transform."""
    row = findings.row_to_picture(own.run)
    if not row["log"]["index"]:
        show.text("No image changes its class.")
        return
    picture, axes = figures.panels(2 * SHOWN, columns=SHOWN, height=1.3)
    for panel in axes:
        panel.set_axis_off()
    before, after = pictures(row, report.examined(), report.seed)
    for when, panels, images in ("before", axes[:SHOWN], before), ("after", axes[SHOWN:], after):
        for panel, image, number in zip(panels, images, row["log"][when], strict=False):
            panel.imshow(_viewable(image), cmap="gray", vmin=0, vmax=1)
            panel.set_title(_title(findings.class_name(report, number)), parse_math=False)
    show.figure(
        picture,
        f"The first images that change under {NAMES[row['transform']]}, before any "
        "preprocessing: as they are above, and transformed below.",
        alt="Two rows of images, each with the class that the network gives it.",
        run=own,
    )


def measures(own: Shown) -> None:
    """Show a table of the measures that apply."""
    rows = findings.measures(own.run)
    if rows.empty:
        return
    texts = [
        f"{value:,.0f}" if measure == "parameters" else f"{value:,.4g}"
        for measure, value in rows.itertuples(index=False)
    ]
    show.table(rows.assign(value=texts), "The network's measures.", data=rows, run=own)


def bounds(own: Shown) -> None:
    """State each bound that applies, and then show why any measure or bound does not."""
    row = own.run.table.iloc[0]
    if pd.notna(row.holdout_bound):
        _holdout_bound(row)
    if pd.notna(row.get("disagreement_bound")):
        _disagreement_bound(row)
    if pd.notna(row.rho):
        _norm_bound(row)
    reasons = findings.missing(own.run)
    if len(reasons):
        show.table(reasons, "What does not apply, and why.", run=own)


def _holdout_bound(row: pd.Series) -> None:
    show.text(
        f"**Hold-out bound.** It gets {row.holdout_errors:,} of {row.holdout_n:,} unseen "
        f"images wrong, so its true error is at most {percent(row.holdout_bound)}, with "
        f"probability {1 - row.delta:g}. That holds if they had no part in choosing it."
    )
    if row.holdout_left_out:
        show.text(
            f"{row.holdout_left_out:,} test images are training images too, and are left out."
        )


def _disagreement_bound(row: pd.Series) -> None:
    show.text(
        f"**Bound by disagreement.** The reference's true error is at most "
        f"{percent(row.reference_bound)}, and the two disagree on {row.disagreement_count:,} of "
        f"{row.disagreement_n:,} unlabelled images. So this network's true error is at most "
        f"{percent(row.disagreement_bound)}, with probability {1 - row.disagreement_delta:g}. That "
        "holds if the reference's file is right, and these images are independent draws from the "
        "distribution of its sample that had no part in training or choosing either model."
    )


def _norm_bound(row: pd.Series) -> None:
    total = row.margin_error + row.sharper_gap
    warning = " That is above 1, so it promises nothing." if total > 1 else ""
    show.text(
        f"**Norm bound.** ρ is {row.rho:,.4g}. The margin error of {row.margin_error:.3f} plus "
        f"the sharper gap is {total:,.4g}, with probability 0.999.{warning}"
    )
