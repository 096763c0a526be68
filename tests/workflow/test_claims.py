import functools
import json
import shutil
from unittest import mock

import numpy as np
import pytest
from scipy import stats

from cocolib.experiments.cocomplexity.shared import comparisons
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.report import claims, measures, tables
from cocolib.workflow.results import records

CLAIMS = {claim.name: claim for claim in claims.all_claims()}
OTHER_SEEDS = range(1, 6)


@functools.cache
def judged(name):
    """A claim's judgement on the book's records, and whether reaching it drew random numbers."""
    with mock.patch.object(np.random, "default_rng", wraps=np.random.default_rng) as spy:
        return CLAIMS[name].judge(), spy.called


def under_other_seeds(judge):
    """The different answers that a function gives, when its generators get other seeds."""
    answers = set()
    for seed in OTHER_SEEDS:
        generator = functools.partial(np.random.default_rng, seed)
        with mock.patch.object(np.random, "default_rng", lambda _, make=generator: make()):
            answers.add(judge())
    return answers


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_each_claim_has_its_section_and_the_verdict_that_the_prose_expects(claim):
    assert f"({claim.name})=" in notebooks.chapters()[claim.chapter].read_text(encoding="utf-8")
    found, _ = judged(claim.name)
    assert found.verdict == claim.expected, f"{claim.name}: {found.evidence}"
    assert found.verdict != "not run"


def test_no_verdict_hangs_on_the_seed_of_its_resampling():
    resampled = [name for name in CLAIMS if judged(name)[1]]
    assert {"predicts", "norm-bound-ranks"} <= set(resampled)
    found = {
        name: under_other_seeds(lambda c=CLAIMS[name]: c.judge().verdict) for name in resampled
    }
    assert found == {name: {judged(name)[0].verdict} for name in resampled}


def test_no_finding_on_one_data_set_hangs_on_the_seed():
    run = records.load("measures")

    def findings():
        table = measures.ranking(run, ["consistency", "published_gap"])
        return tuple(zip(table.predicts, table.fails, strict=True))

    assert under_other_seeds(findings) == {findings()}


def test_the_other_seeds_expose_a_rule_that_sits_on_its_threshold():
    run = records.load("measures")

    def fails_with_nothing_to_spare():
        return bool((measures.ranking(run, ["published_gap"]).tau_high < measures.WEAK).all())

    assert under_other_seeds(fails_with_nothing_to_spare) == {True, False}


def test_every_numbered_statement_is_a_claim():
    counts = {"theorem-": 7, "remark-": 7, "p": 4, "lemma-": 2, "proposition-": 1, "table-": 4}
    numbered = {f"{kind}{i + 1}" for kind, count in counts.items() for i in range(count)}
    assert numbered | {"corollary-3-1", "corollary-5-1"} <= CLAIMS.keys()


def test_with_no_records_nothing_is_claimed(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    assert [name for name, c in CLAIMS.items() if c.judge().verdict != "not run"] == [
        "figure-1",
        "table-4",
        "constant",
        "margin-lemma",
    ]


@pytest.fixture
def copied(tmp_path, monkeypatch):
    shutil.copytree(records.path_of("any").parent, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))


def bound(formula):
    return lambda unit, row: {"plotted_gap": formula(unit), "rho": formula(unit)}


def as_published(unit, row):
    table = tables.published()["table-1"][unit["dataset"]][unit["transform"]]
    return {"value": table.get(unit["architecture"], 0)}


def as_predicted(unit, row):
    f = unit["fraction"]
    return {"plotted_gap": (1 + unit["random_labels"] * f) / f**0.5, "train_error": 0}


def dipped(depth):
    return lambda unit, row: {"value": 0.5 - (0 if row["amount"] % 90 else depth)}


def ordered(step):
    rank = {"mlp": 0, "cnn": 1, "se-cnn": 2, "re-cnn": 2, "re-cnn-exact": 2}
    return lambda unit, row: {"value": 0.5 - step * rank[unit["architecture"]]}


def ranked(field, names):
    """Certificates that rise in this order. Any other name comes last."""
    places = {name: 0.1 * (place + 1) for place, name in enumerate(names.split())}
    return lambda unit, row: {"bound": places.get(unit[field], 0.9)}


def planted(experiment, plant):
    for paper in (False, True):
        run = records.load(experiment, paper=paper)
        if run:
            for unit in run.units:
                unit["rows"] = [row | plant(unit["unit"], row) for row in unit["rows"]]
            records.save(run, paper=paper)


@pytest.mark.parametrize(
    "experiment, plant, claim, verdict",
    [
        ("invariance", as_published, "table-1", "reproduced"),
        ("orderings", ordered(0.1), "cnn-below-mlp", "reproduced"),
        ("orderings", ordered(-0.1), "equivariant-below-cnn", "not reproduced"),
        ("dissociation", ordered(0), "dissociation-alike", "reproduced"),
        ("dissociation", ordered(0.25), "invariance-decides", "not reproduced"),
        ("exchangeable", lambda u, row: {"low": 0.49}, "estimates-equation-6", "undecided"),
        ("generators", lambda u, row: {"value": row["width"] ** 0.5 / 9}, "figure-3", "reproduced"),
        ("generators", lambda u, row: {"value": 0.1}, "figure-3", "not reproduced"),
        ("audit", lambda u, row: {"printed": 9}, "rademacher-bound", "undecided"),
        ("audit", lambda u, row: {"printed": 9}, "norm-bound", "undecided"),
        ("noise", bound(lambda u: 9 - u["random_labels"]), "noise-raises", "not reproduced"),
        ("noise", bound(lambda u: 84), "noise-values", "mixed"),
        ("decay", bound(lambda u: 9e3 * u["decay"]), "decay-lowers", "not reproduced"),
        ("tight", bound(lambda u: 9), "bound-of-1", "not reproduced"),
        ("size", bound(lambda u: 1 / u["fraction"]), "equal-steps", "holds"),
        ("size", bound(lambda u: 1 / u["fraction"]), "size-directions", "mixed"),
        ("batch", bound(lambda u: u["batch_size"]), "batch-without-decay", "not reproduced"),
        ("batch", lambda u, row: {"train_error": 0.1}, "batch-on-noise", "undecided"),
        ("width", bound(lambda u: 5), "wider-networks", "holds"),
        ("prediction", lambda u, row: {"maximum": row["gap"]}, "predicts", "holds"),
        ("prediction", lambda u, row: {"maximum": -row["gap"]}, "predicts", "false"),
        ("supremum", lambda u, row: {"value": 0.5}, "near-supremum", "holds"),
        ("compression", lambda u, row: {"rate": 0.11}, "certificate-covers", "false"),
        ("compression", lambda u, row: {"failed": 45}, "rules-matter", "false"),
        ("compression", lambda u, row: {"failed": 90}, "rules-matter", "holds"),
        ("best", lambda u, row: {"bound": 0.0201}, "below-two-percent", "false"),
        (
            "best",
            lambda u, row: {"bound": 0.01 if "drawn_digits" in u else 0.0201},
            "below-two-percent",
            "false",
        ),
        ("best", lambda u, row: {"bound": 0.0154}, "below-pac-bayes", "holds"),
        ("best", lambda u, row: {"bound": 0.0156}, "below-pac-bayes", "false"),
        ("best", lambda u, row: {"n": 40_000}, "below-two-percent", "not run"),
        ("best", lambda u, row: {"holdout": 0.99}, "holdout-wins", "false"),
        ("best", lambda u, row: {"holdout": 0.1}, "holdout-wins", "mixed"),
        ("best", lambda u, row: {"bound": 0.141}, "fashion-below-14", "false"),
        ("best", lambda u, row: {"bound": 0.91}, "stl-beats-chance", "false"),
        ("worth", ranked("architecture", "se-cnn re-cnn cnn mlp"), "equivariance-pays", "holds"),
        ("worth", ranked("architecture", "mlp cnn se-cnn re-cnn"), "equivariance-pays", "false"),
        ("worth", ranked("architecture", "cnn mlp se-cnn re-cnn"), "equivariance-pays", "mixed"),
        ("worth", ranked("transform", "plain mirror"), "mirror-hurts", "holds"),
        ("worth", ranked("transform", "plain mirror"), "augmentation-pays", "false"),
        ("worth", ranked("transform", "circle handwriting"), "augmentation-pays", "holds"),
        ("again", lambda u, row: {"bound": 1 - u["random_labels"]}, "certificate-rises", "false"),
        ("again", lambda u, row: {"bound": u["size"] / 1e5}, "certificate-falls", "false"),
        (
            "again",
            lambda u, row: {"bound": 0.1 + (u["size"] < 2000) / 2},
            "certificate-falls",
            "mixed",
        ),
        ("again", lambda u, row: {"norm": 0.5}, "only-certificate-bites", "false"),
        ("again", lambda u, row: {"bound": 0.95}, "only-certificate-bites", "false"),
        ("tester", lambda u, row: {"low": 2 * row["ours"]}, "others-survive", "false"),
        (
            "counterexample",
            lambda u, row: {"printed_gap": 0.6},
            "trained-counterexample",
            "undecided",
        ),
        (
            "unbiased",
            lambda u, row: {"rho": 1e-3, "margin_error": 0, "repaired_gap": 1},
            "guarantee",
            "holds",
        ),
        ("more", as_predicted, "extrapolation", "reproduced"),
        (
            "more",
            lambda u, row: {"plotted_gap": u["fraction"], "train_error": 0},
            "extrapolation",
            "not reproduced",
        ),
        (
            "more",
            lambda u, row: {"plotted_gap": 0.1, "margin_error": 0},
            "more-is-enough",
            "reproduced",
        ),
        (
            "inputs",
            lambda u, row: {"active_clean": 1 - u["input_noise"]},
            "noise-makes-sparse",
            "holds",
        ),
        (
            "inputs",
            lambda u, row: {"active_clean": u["input_noise"]},
            "noise-makes-sparse",
            "false",
        ),
        ("inputs", lambda u, row: {"rho": 1 + u["seed"]}, "noise-lowers-rho", "undecided"),
        ("steps", bound(lambda u: u["epochs"] / u["batch_size"]), "steps-explain-batch", "holds"),
        ("steps", bound(lambda u: u["batch_size"]), "steps-explain-batch", "false"),
        ("size", bound(lambda u: u["fraction"]), "rates", "false"),
        ("statements", lambda u, row: {"failed": 0}, "theorem-3", "holds"),
        ("statements", lambda u, row: {"failed": 1}, "theorem-3", "undecided"),
        ("statements", lambda u, row: {"failed": 1}, "theorem-1", "false"),
    ],
)
def test_a_verdict_follows_a_planted_record(copied, experiment, plant, claim, verdict):
    planted(experiment, plant)
    assert CLAIMS[claim].judge().data.status == verdict


@pytest.mark.parametrize("claim", ["measure-foresees", "rankings-survive"])
@pytest.mark.parametrize(
    "step, verdict",
    [
        (lambda replicate: 0.1, "holds"),
        (lambda replicate: -0.1, "false"),
        (lambda replicate: 0.1 if replicate == 0 else 0, "undecided"),
        (lambda replicate: -0.1 if replicate % 2 else 0.11, "undecided"),
    ],
)
def test_an_order_of_architectures_counts_only_over_replicates(copied, claim, step, verdict):
    def value(unit, step):
        return 0.5 + step * ["re-cnn", "mlp", "se-cnn", "cnn"].index(unit["architecture"])

    planted("worth", lambda u, row: {"bound": value(u, 0.1)})
    planted("supremum", lambda u, row: dict.fromkeys(["value", "high"], value(u, 0.1)))
    planted("orderings", lambda u, row: {"value": value(u, step(u["replicate"]))})
    assert CLAIMS[claim].judge().data.status == verdict


def test_certificates_that_change_places_with_the_seed_decide_nothing(copied):
    run = records.load("worth")
    for unit in list(run.units):
        rows = [row | {"bound": 1 - row["bound"]} for row in unit["rows"]]
        fields = unit["unit"] | {"seed": unit["unit"]["seed"] + 100}
        run.units.append(unit | {"unit": fields, "rows": rows})
    records.save(run)
    assert CLAIMS["augmentation-pays"].judge().data.status == "undecided"


@pytest.mark.parametrize(
    "plant, claim", [(ordered, "equivariant-curves"), (dipped, "quarter-turn-dips")]
)
@pytest.mark.parametrize(
    "step, replicates, verdict",
    [(0.1, 3, "reproduced"), (-0.1, 3, "not reproduced"), (0.1, 1, "undecided")],
)
def test_curves_are_judged_over_replicates(copied, plant, claim, step, replicates, verdict):
    run = records.load("curves")
    run.parameters["replicates"] = replicates
    run.units[:] = [
        unit
        | {"unit": unit["unit"] | {"replicate": replicate}}
        | {"rows": [row | plant(step)(unit["unit"], row) for row in unit["rows"]]}
        for unit in run.units
        for replicate in range(replicates)
    ]
    records.save(run)
    assert CLAIMS[claim].judge().data.status == verdict


def test_a_record_edited_by_hand_supports_no_claim(copied):
    path = records.path_of("invariance")
    content = json.loads(path.read_text())
    content["units"][0]["rows"][0]["value"] += 1e-4
    path.write_text(json.dumps(content))
    found = CLAIMS["table-1"].judge()
    assert found.verdict == "not run"
    assert found.evidence == "The record of `invariance` has been edited since it was written."


def test_a_record_with_no_seal_supports_no_claim(copied):
    path = records.path_of("noise", paper=True)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"seal": ""}))
    found = CLAIMS["noise-values"].judge()
    assert found.verdict == "not run"
    assert found.evidence == "The record of `noise` has no seal."


@pytest.mark.parametrize(
    "experiment, name, field, kept, claim",
    [
        ("noise", "random_labels", "random_labels", 0, "pattern-first"),
        ("noise", "random_labels", "random_labels", 0, "noise-raises"),
        ("batch", "batch_size", "batch_size", 32, "batch-on-noise"),
        ("curves", "architectures", "architecture", "mlp", "quarter-turn-dips"),
        ("orderings", "architectures", "architecture", "cnn", "cnn-below-mlp"),
        ("statements", "statements", "statement", "p1", "p2"),
    ],
)
def test_a_narrower_record_reads_not_run(copied, experiment, name, field, kept, claim):
    for paper in (False, True):
        run = records.load(experiment, paper=paper)
        if run:
            run.parameters[name] = [kept]
            run.units[:] = [unit for unit in run.units if unit["unit"][field] == kept]
            records.save(run, paper=paper)
    assert CLAIMS[claim].judge().verdict == "not run"


def test_without_the_published_size_a_claim_says_that_it_is_reduced(copied):
    assert "reduced" not in CLAIMS["noise-raises"].judge().size
    records.path_of("noise", paper=True).unlink()
    found = CLAIMS["noise-raises"].judge()
    assert "reduced" in found.size
    assert found.verdict == "reproduced at this size"
    assert (found.data.status, found.data.reduced) == ("reproduced", True)
    assert CLAIMS["noise-values"].judge().verdict == "not run"


def test_paired_differences_are_scipys_with_the_level_divided_by_32():
    run = records.load("orderings")
    cell = "dataset == 'stl10' and transform == 'shear' and not balanced"
    rows = run.table.query(cell)
    cnn, mlp = (rows[rows.architecture == name].value for name in ("cnn", "mlp"))
    (row,) = comparisons.paired_differences(run).query(f"{cell} and first == 'cnn'").itertuples()
    expected = stats.ttest_rel(cnn, mlp).confidence_interval(1 - 0.05 / 32)
    assert (row.low, row.high) == pytest.approx(tuple(expected), abs=1e-5)
