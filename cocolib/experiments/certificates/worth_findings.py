"""The findings of the chapter ``certificates/worth``."""

import itertools

import pandas as pd

from cocolib.experiments.certificates.worth import MATCHED
from cocolib.experiments.cocomplexity.shared.comparisons import replicate_means, significant_signs
from cocolib.workflow.report.claims import claim
from cocolib.workflow.report.names import NAMES
from cocolib.workflow.report.verdicts import Status, Verdict, whole_record
from cocolib.workflow.results.records import Run

TASK_TRANSFORMS = {"upright": ["scale", "shear", "translation"], "turned": ["rotation"]}
"""For each task, the transforms of Table 1 over which invariance co-complexity is averaged."""

# A task, the network that is built for it, and the network that it should beat.
_BUILT_IN = [("upright", "cnn", "mlp"), ("upright", "se-cnn", "cnn"), ("turned", "re-cnn", "cnn")]


def with_matched(run: Run) -> pd.DataFrame:
    """The run's rows, with each task's own augmentation under the name ``matched``."""
    rows = run.table
    is_matched = rows["transform"] == rows.task.map(MATCHED)
    return rows.assign(transform=rows["transform"].mask(is_matched, "matched"))


def certificates(run: Run) -> pd.DataFrame:
    """Each setting's certificate as a tidy table: its mean, and its range over the seeds.

    ``test_error`` is the mean error of the same networks, if the data set has a test split.
    """
    rows = with_matched(run).astype({"test_error": float})
    groups = rows.groupby(["dataset", "task", "architecture", "transform"], sort=False)
    table = groups.bound.agg(value="mean", low="min", high="max")
    return table.assign(test_error=groups.test_error.mean()).reset_index()


def beside_table_1(run: Run, orderings: Run) -> pd.DataFrame:
    """The `certificates` without augmentation, and each network's invariance co-complexity.

    The columns ``measure`` and ``measure_stderr`` are over the replicates of `orderings`.
    """
    replicates = replicate_means(orderings, TASK_TRANSFORMS).groupby("group")  # a group is a task
    measures = pd.DataFrame(
        {"measure": replicates.mean().stack(), "measure_stderr": replicates.sem().stack()}
    )
    plain = certificates(run).query("transform == 'plain'").drop(columns="test_error")
    return plain.join(measures, on=["task", "architecture"], how="inner")


def _bounds_pivoted_on(setting: str) -> pd.DataFrame:
    """The recorded certificates, with a column for each value of one setting."""
    others = [name for name in ("task", "architecture", "transform", "seed") if name != setting]
    rows = with_matched(whole_record("worth"))
    return rows.set_index([*others, setting]).bound.unstack(setting)


def _without_augmentation() -> pd.DataFrame:
    """The recorded certificates: a row for each task and seed, and a column for each network."""
    return _bounds_pivoted_on("architecture").xs("plain", level="transform")


def _lower_with_every_seed(found: Verdict, differences: dict[str, pd.Series]) -> Status:
    """Judge named comparisons, each with a difference for each seed that should be negative."""
    agreeing = [name for name, values in differences.items() if (values < 0).all()]
    opposed = [name for name, values in differences.items() if (values > 0).all()]
    total = len(differences)
    found["Seeds"] = max(map(len, differences.values()))
    found["Comparisons that go this way with every seed"] = f"{len(agreeing)} of {total}"
    if opposed:
        found["Those that go the other way with every seed"] = "; ".join(opposed)

    if len(agreeing) == total:
        return Status.HOLDS
    if len(opposed) == total:
        return Status.FALSE
    return Status.MIXED if agreeing or opposed else Status.UNDECIDED


def _compare_augmentations(found: Verdict, lower: str, higher: str) -> Status:
    """Judge whether one augmentation is below another, for every network and task."""
    bounds = _bounds_pivoted_on("transform")
    groups = (bounds[lower] - bounds[higher]).groupby(["task", "architecture"])
    differences = {f"{NAMES[network]}, {task}": values for (task, network), values in groups}
    return _lower_with_every_seed(found, differences)


def _ordered_pairs(bounds: pd.DataFrame) -> pd.DataFrame:
    """For each task and pair of networks, whether the measure and the certificate order it alike.

    A pair is neither ``same`` nor ``opposite`` unless the measure orders it over the replicates,
    and the certificate with every seed.
    """
    measures = replicate_means(whole_record("orderings"), TASK_TRANSFORMS)
    signs = significant_signs(measures)  # 0 for a pair that the replicates do not order
    pairs = []
    for (task, first, second), sign in signs.items():
        agreement = sign * (bounds[first] - bounds[second]).loc[task]
        same = (agreement > 0).all()
        opposite = (agreement < 0).all()
        pairs.append({"task": task, "same": same, "opposite": opposite})
    return pd.DataFrame(pairs)


def _agreement_on_one_draw(bounds: pd.DataFrame) -> str:
    """How many pairs Table 1's one draw of networks orders as the mean certificates do."""
    measures = replicate_means(whole_record("invariance"), TASK_TRANSFORMS).groupby("group").mean()
    means = bounds.groupby("task").mean()
    same = pd.concat(
        (measures[first] - measures[second]) * (means[first] - means[second]) > 0
        for first, second in itertools.combinations(measures.columns, 2)
    )
    return f"{same.sum()} of {len(same)} in the same order"


@claim(
    "equivariance-pays",
    title="Ours",
    says=(
        "with no augmentation, building in shifts, scales or quarter turns lowers the certificate"
    ),
    expected="mixed at this size",
)
def judge_equivariance_pays(found: Verdict) -> Status:
    """Compare each network with a plainer one, on the task that it is built for."""
    bounds = _without_augmentation()
    differences = {}
    for task, built, plainer in _BUILT_IN:
        name = f"{NAMES[built]} against {NAMES[plainer]}, {task}"
        differences[name] = (bounds[built] - bounds[plainer]).loc[task]
    return _lower_with_every_seed(found, differences)


@claim(
    "augmentation-pays",
    title="Ours",
    says="an augmentation that suits the images lowers the certificate of every network",
    expected="holds at this size",
)
def judge_augmentation_pays(found: Verdict) -> Status:
    """Compare the matched augmentation with none."""
    return _compare_augmentations(found, lower="matched", higher="plain")


@claim(
    "mirror-hurts",
    title="Ours",
    says="a wrong invariance, to mirror images, raises the certificate",
    expected="mixed at this size",
)
def judge_mirror_hurts(found: Verdict) -> Status:
    """Compare no augmentation with mirror images."""
    return _compare_augmentations(found, lower="plain", higher="mirror")


@claim(
    "measure-foresees",
    title="Ours",
    says="invariance co-complexity orders the networks as the certificate does",
    expected="false at this size",
)
def judge_measure_foresees(found: Verdict) -> Status:
    """Compare the order of each pair of networks by the measure with that by the certificate.

    - It holds if all pairs are in the same order.
    - It is undecided if, short of that, none is opposite.
    - It is mixed if more are the same than opposite.
    - Otherwise it is false.
    """
    bounds = _without_augmentation()
    pairs = _ordered_pairs(bounds)
    for task, rows in pairs.groupby("task"):
        counts = f"{rows.same.sum()} in the same order, {rows.opposite.sum()} opposite"
        found[f"Pairs of networks on {task} digits"] = f"{counts}, of {len(rows)}"
    found["By our first rule, on Table 1's one draw"] = _agreement_on_one_draw(bounds)

    if pairs.same.all():
        return Status.HOLDS
    if not pairs.opposite.any():
        return Status.UNDECIDED
    return Status.MIXED if pairs.same.sum() > pairs.opposite.sum() else Status.FALSE
