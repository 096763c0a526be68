"""The findings of the chapter ``normbounds/decay``."""

from cocolib.experiments.normbounds.shared.judging import judge_values, largest
from cocolib.experiments.normbounds.shared.summaries import labelled, labels
from cocolib.workflow.report import verdicts
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict

_AT_DECAY = "at decay {:g}"


@claim(
    "decay-values",
    title="Figure 1",
    says="the final bound at each weight decay matches the published one",
    expected="mixed",
)
def judge_decay_values(found: Verdict) -> Status:
    return judge_values(found, experiment="decay", columns=["plotted_gap"])


@claim(
    "decay-lowers",
    title="Figure 1",
    says="the larger the weight decay, the lower the bound",
    expected="reproduced",
)
def judge_decay_lowers(found: Verdict) -> Status:
    wide = largest("decay")[1].pivot_table("plotted_gap", "decay", "random_labels")
    falls = (wide.diff().iloc[1:] <= 1e-3).all()  # a collapsed network sits on the bound's floor
    for share in wide:
        found[f"Bound on {labels(share)}"] = labelled(wide[share], ",.4g", _AT_DECAY)
    return verdicts.reproduced(int(falls.sum()), len(falls))


@claim(
    "decay-stops-memorising",
    title="Figure 1",
    says=("random labels are fitted up to a decay of 0.0001, and not at all above 0.0005"),
    expected="reproduced",
)
def judge_decay_stops_memorising(found: Verdict) -> Status:
    run, rows = largest("decay", "random_labels == 1")
    by_decay = rows.groupby("decay")[["train_accuracy", "published_train_accuracy"]].mean()
    errors = 1 - by_decay.train_accuracy  # over the last epoch, as the figure has it
    parts = errors[errors.index <= 1e-4].max() <= CLOSE, errors[errors.index > 5e-4].min() >= 0.8
    found["Training accuracy on random labels"] = labelled(1 - errors, ".2f", _AT_DECAY)
    found["Published"] = labelled(by_decay.published_train_accuracy, ".2f", _AT_DECAY)
    # A reduced run rescales the decay, so it cannot test the decay's values.
    return Status.UNDECIDED if run.reduced else verdicts.reproduced(sum(parts), 2)


@claim(
    "dip-is-decay",
    title="Section 4.1",
    says="on random labels, weight decay causes the early fall of the bound",
    expected="holds",
)
def judge_dip_is_decay(found: Verdict) -> Status:
    run = largest("decay", "random_labels == 1 and decay <= 1e-4")[0]
    rho = run.log.query("random_labels == 1").pivot_table("rho", "epoch", "decay")
    dips = 1 - rho.min() / rho.iloc[0]
    found["Fall of ρ from the first epoch, at decay 0.0001"] = f"{dips[1e-4]:.1%}"
    found["With no decay"] = f"{dips[0]:.1%}"
    return verdicts.holds(dips[0] < dips[1e-4] / 3) if dips[1e-4] > 0 else Status.UNDECIDED
