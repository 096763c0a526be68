"""Our own questions: rank correlations between measures and the gap, and their verdicts."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy import stats

from cocolib.experiments.beyond.prediction import PLAIN
from cocolib.experiments.normbounds.runs import AXES
from cocolib.workflow.report import trained, verdicts
from cocolib.workflow.report.cocomplexity import established, replicated
from cocolib.workflow.report.trained import FITTED
from cocolib.workflow.report.verdicts import CLOSE, Status, Verdict, rule, span, whole_record
from cocolib.workflow.results.records import Run

PREDICTORS = {
    "maximum": "maximum (the paper's)",
    "mean": "mean",
    "balanced_maximum": "maximum, balanced",
    "trained": "after training",
    "dissociation": "dissociation",
    "parameters": "parameter count",
}
MEASURES = {
    "published_gap": "printed bound",
    "repaired_gap": "repaired bound",
    "rho_over_margin": "ρ / margin",
    "operator_norms": "operator norms",
    "path_norm": "path norm",
    "distance": "distance moved",
    "parameters": "parameter count",
}
AXIS_NAMES = {"random_labels": "label noise", "fraction": "size", "batch_size": "batch"}
AXIS_NAMES |= {"decay": "decay", "width": "width"}
RESOLVED = 0.01
"""Gaps closer than this are not compared: twice the largest standard error on 10,000 images."""
TRAINING_RECORDS = "ranking", "noise", "decay", "size", "batch", "width"

Interval = dict[str, float]


def tau(x: np.ndarray | pd.Series, y: np.ndarray | pd.Series) -> float:
    """Kendall's τ-b. It is undefined, NaN, for fewer than two points or a constant."""
    return float(stats.kendalltau(x, y).statistic) if len(x) > 1 else np.nan


def _mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return np.ma.masked_invalid(values).mean(axis, keepdims=True).filled(np.nan).squeeze(axis)


def _resampled(count: int, statistic: Callable[[np.ndarray], np.ndarray]) -> Interval:
    """A 95% percentile interval. `statistic` takes rows of indices; an undefined value is 0."""
    if count < 3:
        return {"low": np.nan, "high": np.nan}
    low, high = stats.bootstrap(
        (np.arange(count),),
        lambda picks, axis: np.nan_to_num(statistic(picks.astype(int))),
        n_resamples=2000,
        vectorized=True,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return {"low": float(low), "high": float(high)}


def mean_tau(measure: np.ndarray, gap: np.ndarray) -> Interval:
    """τ between rows, averaged over them. The interval resamples columns, the same for each row."""

    def many(picks: np.ndarray) -> np.ndarray:  # τ-b again, for all resamples at once
        a, b = (np.sign(v[:, picks, None] - v[:, picks][..., None, :]) for v in (measure, gap))
        agree, *pairs = ((u * v).sum((-2, -1)) for u, v in ((a, b), (a, a), (b, b)))
        with np.errstate(invalid="ignore"):
            return _mean(agree / np.sqrt(pairs[0] * pairs[1]), 0)

    value = float(_mean(np.array([tau(x, y) for x, y in zip(measure, gap, strict=True)])))
    return {"value": value} | _resampled(measure.shape[1], many)


def predictors(run: Run, names: Sequence[str] = tuple(PREDICTORS)) -> pd.DataFrame:
    """Each predictor's τ with the gap, on invariant and plain tasks, with and without MLPs."""
    rows, found = run.table, []
    for invariant, mlps in itertools.product((True, False), repeat=2):
        kept = mlps | ~rows.architecture.str.startswith("mlp")
        if len(part := rows[kept & ((rows.task != PLAIN) == invariant)]):
            wide = part.pivot_table([*names, "gap"], ["dataset", "task", "size"], "architecture")
            found += [
                {"measure": name, "invariant": invariant, "mlps": mlps}
                | mean_tau(wide[name].to_numpy(), wide["gap"].to_numpy())
                for name in names
            ]
    return pd.DataFrame(found)


def _with_interval(row: Interval) -> str:
    return "{value:.2f} ({low:.2f} to {high:.2f})".format_map(row)


@rule("predicts")
def _predicts(found: Verdict) -> Status:
    rows = predictors(whole_record("prediction"), ["maximum"]).query("invariant")
    labels = "Kendall's τ with the gap (95% interval)", "The same without the MLPs"
    found.values = dict(zip(labels, map(_with_interval, rows.to_dict("records")), strict=True))
    if verdicts.clearly_above(rows.low, 0).all():
        return Status.HOLDS
    return Status.FALSE if verdicts.clearly_below(rows.high, 0).all() else Status.UNDECIDED


def searched(run: Run) -> pd.DataFrame:
    """Each cell's sampled value, and its searched ones at a quarter of the steps and at all."""
    rows = run.table.replace({"transform": {"": "dissociation"}})
    wide = rows.pivot_table("value", ["transform", "architecture"], "climbed", sort=False)
    columns = {"sampled": 0, "shorter": sorted(wide.columns)[1], "searched": max(wide.columns)}
    return pd.DataFrame({name: wide[steps] for name, steps in columns.items()}).reset_index()


def orderings(cells: pd.DataFrame, tie: float) -> pd.Series:
    """What the search makes of each sampled ordering of two architectures in a column."""
    found = []
    for _, column in cells.groupby("transform"):
        for a, b in itertools.combinations(column.itertuples(), 2):
            before, after = a.sampled - b.sampled, a.searched - b.searched
            found.append(
                "tied" if abs(after) <= tie else "kept" if before * after > 0 else "reversed"
            )
    return pd.Series(found).value_counts().reindex(["kept", "tied", "reversed"], fill_value=0)


@rule("near-supremum")
def _near_supremum(found: Verdict) -> Status:
    cells = searched(whole_record("supremum"))
    for unlike, rows in cells.groupby(cells["transform"] == "dissociation"):
        name = f"{'Dissociation' if unlike else 'Invariance'}, over {len(rows)} cells"
        found[name] = f"{span(rows.sampled, '.2f')} sampled, {span(rows.searched, '.2f')} searched"
    return verdicts.holds(int((cells.searched - cells.sampled <= CLOSE).sum()), len(cells))


def survival(run: Run, replicates: Run) -> pd.DataFrame:
    """What the search makes of each order that the `replicates` of Table 1 establish."""
    ends = run.table.query("climbed == steps").set_index(["transform", "architecture"])
    sampled = replicated(replicates, {t: [t] for t in replicates.parameters["transforms"]})
    found = []
    for (move, a, b), sign in established(sampled).items():
        if {(move, a), (move, b)} <= set(ends.index):
            pair = ends.loc[[(move, a), (move, b)]]
            tie = max(CLOSE, np.hypot(*(pair.high - pair.value).astype(float)))
            before, after = (sampled[a] - sampled[b])[move].mean(), -np.diff(pair.value).item()
            how = "tied" if abs(sign * after) <= tie else "kept" if sign * after > 0 else "reversed"
            found.append((move, a, b, before, bool(sign), after, tie, how))
    names = "transform", "first", "second", "sampled", "established", "searched", "tie", "order"
    return pd.DataFrame(found, columns=names)


@rule("rankings-survive")
def _rankings_survive(found: Verdict) -> Status:
    order = survival(run := whole_record("supremum"), whole_record("orderings")).order
    kept, tied, turned = (sum(order == how) for how in ("kept", "tied", "reversed"))
    found["Pairs of architectures in Table 1 that keep their order"] = kept
    found["Pairs that the search reverses"] = turned
    found["Pairs that sampling or the search cannot tell apart"] = tied
    first = ", ".join(f"{count} {how}" for how, count in orderings(searched(run), CLOSE).items())
    found["By our first rule, which also ranks dissociation"] = first
    return Status.UNDECIDED if tied > kept + turned else verdicts.holds(kept, kept + turned)


def with_measures(rows: pd.DataFrame) -> pd.DataFrame:
    """Training runs, with the gap and the derived measures. The margin is the 10th percentile."""
    return rows.assign(
        gap=rows.noisy_test_error - rows.train_error,
        fitted=rows.train_error <= FITTED,
        rho_over_margin=(rows.rho / rows.margin_10).where(rows.margin_10 > 0, np.inf),
        operator_norms=rows.filter(like="operator_norm_").prod(axis=1),
    )


def along(rows: pd.DataFrame, measure: str, axis: str) -> Interval:
    """τ within each group of runs that differ along one axis alone, averaged over the groups."""
    groups = rows.groupby([name for name in (*AXES, "seed") if name != axis])
    taus = np.array([tau(group[measure], group.gap) for _, group in groups])
    if not len(taus := taus[~np.isnan(taus)]):
        return {"value": np.nan, "low": np.nan, "high": np.nan, "groups": 0}
    interval = _resampled(len(taus), lambda picks: taus[picks].mean(-1))
    return {"value": float(taus.mean()), **interval, "groups": len(taus)}


def by_axis(rows: pd.DataFrame) -> pd.DataFrame:
    """Each measure's τ with the gap: over all runs, and along each axis."""
    overall = {name: tau(rows[name], rows.gap) for name in MEASURES}
    axes = {a: {name: along(rows, name, a)["value"] for name in MEASURES} for a in AXIS_NAMES}
    return pd.DataFrame({"overall": overall} | axes)


def resolved(rows: pd.DataFrame, measure: str, axis: str) -> Interval:
    """τ over the pairs of runs that differ along one axis alone, and in their gaps by `RESOLVED`.

    A setting of the other axes counts once, however many seeds it has. The interval is Clopper and
    Pearson's for the share of settings that agree, so it keeps its width when all of them do.
    """
    others = [name for name in AXES if name != axis]
    rows = rows[[*AXES, "seed", "gap", measure]]
    pairs = rows.merge(rows, on=[*others, "seed"], suffixes=("", "_other"))
    pairs = pairs[pairs.gap - pairs.gap_other > RESOLVED]
    pairs = pairs.assign(agrees=pairs[measure] > pairs[f"{measure}_other"])
    shares = pairs.groupby(others).agrees.mean()
    n, k = len(shares), shares.sum()
    low = stats.beta.ppf(0.025, k, n - k + 1) if k > 0 else 0
    high = stats.beta.ppf(0.975, k + 1, n - k) if k < n else 1
    return {"value": 2 * shares.mean() - 1, "low": 2 * low - 1, "high": 2 * high - 1, "settings": n}


def protocols(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"the report's protocol": rows[~rows.equal_steps], "with our equal-steps runs": rows}


@rule("good-measure")
def _good_measure(found: Verdict) -> Status:
    """On the report's protocol. As for `predicts`, an axis counts once its interval excludes 0."""
    runs = with_measures(trained.pooled(list(map(whole_record, TRAINING_RECORDS)))).query("fitted")
    for name, rows in protocols(runs).items():
        positive = sum(along(rows, "published_gap", axis)["value"] > 0 for axis in AXIS_NAMES)
        found[f"First rule, axes with τ above 0 ({name})"] = f"{positive} of {len(AXIS_NAMES)}"
    rows = runs[~runs.equal_steps]
    axes = {name: resolved(rows, "published_gap", axis) for axis, name in AXIS_NAMES.items()}
    for name, row in axes.items():
        text = _with_interval(row) if row["settings"] else "no pair of runs can be told apart"
        found[f"τ along {name}, with its 95% interval"] = text
    shown = [name for name, row in axes.items() if row["low"] > 0]
    if any(row["high"] < 0 for row in axes.values()):
        return Status.MIXED if shown else Status.FALSE
    found.qualifier = (
        f"shown only along {' and '.join(shown)}" if 0 < len(shown) < len(axes) else ""
    )
    return Status.HOLDS if len(shown) == len(axes) else Status.UNDECIDED
