"""The findings of the chapter ``normbounds/decay``."""

from cocolib.experiments.normbounds.shared import published, tidy
from cocolib.experiments.normbounds.shared.judging import judge_values, largest
from cocolib.experiments.normbounds.shared.summaries import labelled, labels
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict

PUBLISHED = {"figure-1": {"runs": published.FIGURE_1}}

FIGURE_1_ITEM = tidy.item(
    name="rethought-figure-1",
    shows="the norm bound and the training accuracy over training, at each weight decay",
    claims=["decay-values", "decay-lowers", "decay-stops-memorising"],
    quantities=["plotted_gap", "train_accuracy"],
    by_epoch=True,
    published_runs=published.FIGURE_1,
)

_AT_DECAY = "at decay {:g}"
_LEVEL = 1e-3  # collapsed networks all sit on the bound's floor, to within this


@claim(
    "decay-values",
    title="Figure 1",
    says="the final bound at each weight decay matches the published one",
    expected="mixed",
)
def judge_decay_values(found: Verdict) -> Status:
    """Every final bound must be within 10% of the published one."""
    return judge_values(found, experiment="decay", columns=["plotted_gap"])


@claim(
    "decay-lowers",
    title="Figure 1",
    says="the larger the weight decay, the lower the bound",
    expected="reproduced",
)
def judge_decay_lowers(found: Verdict) -> Status:
    """On each kind of label, the final bound must not rise from one decay to the next."""
    _, rows = largest("decay")
    bounds = rows.pivot_table("plotted_gap", "decay", "random_labels")
    for share in bounds:
        found[f"Bound on {labels(share)}"] = labelled(bounds[share], ",.4g", _AT_DECAY)
    falls = (bounds.diff().iloc[1:] <= _LEVEL).all()
    return verdicts.reproduced(int(falls.sum()), len(falls))


@claim(
    "decay-stops-memorising",
    title="Figure 1",
    says="random labels are fitted up to a decay of 0.0001, and not at all above 0.0005",
    expected="reproduced",
)
def judge_decay_stops_memorising(found: Verdict) -> Status:
    """The training error must be close to 0 at the weak decays, and 0.8 or more at the strong.

    A reduced run rescales the decay, so it cannot test the decay's values.
    """
    run, rows = largest("decay", "random_labels == 1")
    by_decay = rows.groupby("decay")[["train_accuracy", "published_train_accuracy"]].mean()
    found["Training accuracy on random labels"] = labelled(
        by_decay.train_accuracy, ".2f", _AT_DECAY
    )
    found["Published"] = labelled(by_decay.published_train_accuracy, ".2f", _AT_DECAY)
    if run.reduced:
        return Status.UNDECIDED
    errors = 1 - by_decay.train_accuracy  # over the last epoch, as the figure has it
    fitted = errors[errors.index <= 1e-4].max() <= CLOSE
    unfitted = errors[errors.index > 5e-4].min() >= 0.8
    return verdicts.reproduced(sum([fitted, unfitted]), 2)


@claim(
    "dip-is-decay",
    title="Section 4.1",
    says="on random labels, weight decay causes the early fall of the bound",
    expected="holds",
)
def judge_dip_is_decay(found: Verdict) -> Status:
    """The dip of ρ with no decay must be under a third of its dip at a decay of 0.0001."""
    run, _ = largest("decay", "random_labels == 1 and decay <= 1e-4")
    rho = run.log.query("random_labels == 1").pivot_table("rho", "epoch", "decay")
    dips = 1 - rho.min() / rho.iloc[0]
    found["Fall of ρ from the first epoch, at decay 0.0001"] = f"{dips[1e-4]:.1%}"
    found["With no decay"] = f"{dips[0]:.1%}"
    return verdicts.holds(dips[0] < dips[1e-4] / 3) if dips[1e-4] > 0 else Status.UNDECIDED
