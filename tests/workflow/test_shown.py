"""Which runs a chapter shows, and the command that makes each one's numbers."""

import shlex

import pytest
from papermill import cli

from cocolib.workflow.chapter import Chapter
from cocolib.workflow.jupyter import notebooks
from cocolib.workflow.report.shown import Origin, Results, Shown, recorded
from cocolib.workflow.results import records, store
from cocolib.workflow.results.parameters import EXPERIMENTS, resolve
from cocolib.workflow.results.records import SOURCE, Run

RECORDED = [name for name in EXPERIMENTS if records.path_of(name).exists()]


def run_of(experiment, preset, **given):
    return Run(experiment, store.fields(resolve(experiment, preset, given)), [])


def parameters_from(command, monkeypatch):
    """The parameters that a chapter ends up with, when papermill reads this command."""
    calls = []
    monkeypatch.setattr(cli, "execute_notebook", lambda **options: calls.append(options))
    program, *arguments = shlex.split(command)
    assert program == "papermill"
    cli.papermill.main(arguments, standalone_mode=False)
    (call,) = calls
    notebook = SOURCE / call["input_path"]
    given = call["parameters"]
    assert set(given) <= set(notebooks.parameter_names(notebook))
    return store.fields(resolve(notebook.stem, given.pop("preset"), given))


@pytest.mark.parametrize("experiment", RECORDED)
def test_a_records_command_gives_exactly_its_parameters(experiment, monkeypatch):
    for each in recorded(experiment):
        found = parameters_from(each.command, monkeypatch)
        assert {name: found[name] for name in each.run.parameters} == each.run.parameters


@pytest.mark.parametrize(
    ("experiment", "given"),
    [
        ("invariance", {"transforms": ["rotation(0, 45)", "scale"], "m": 7, "device": "cpu"}),
        ("invariance", {"transforms": "rotation(0, 45)", "balanced": [True, False]}),
        ("decay", {"decay": [0, 1e-5, 0.01], "size": 1000, "half": True}),
        ("noise", {"optimiser": "adam", "lr": 0.05}),  # SGD's rate, which Adam does not default to
    ],
)
def test_an_edited_runs_command_gives_exactly_its_parameters(experiment, given, monkeypatch):
    run = run_of(experiment, "smoke", **given)
    assert parameters_from(Shown(run, Origin.THIS_RUN).command, monkeypatch) == run.parameters


def test_a_command_names_the_nearest_preset_and_only_the_differences():
    shown = Shown(run_of("audit", "full", draws=7), Origin.THIS_RUN)
    assert shown.command.endswith("audit.ipynb out.ipynb -p preset full -p draws 7")


def test_a_run_of_an_object_has_no_command():
    run = run_of("invariance", "smoke", transforms=[lambda images: images])
    assert Shown(run, Origin.THIS_RUN).command == ""


@pytest.mark.parametrize(
    ("experiment", "given", "ending"),
    [
        ("invariance", {"m": 7}, "m = 7, 100 batches, reduced"),
        ("noise", {}, "200 epochs, width 200"),
        ("noise", {"width": 8}, "200 epochs, width 8, reduced"),
        ("noise", {"width": 8, "model": "mlp"}, "200 epochs"),
        ("width", {"width": [4, 2, 8]}, "width 2 to 8, reduced"),
        ("again", {"width": 1}, "width 1, reduced"),
        ("progressive", {"width": 1}, "width 1, reduced"),
    ],
)
def test_a_runs_size_is_given_by_the_parameters_that_its_experiment_names(
    experiment, given, ending
):
    assert run_of(experiment, "paper", **given).size.endswith(ending)


def order(run):
    return [(each.origin, each.folded) for each in Results.of(run)]


def test_an_unedited_page_shows_the_record_and_then_its_own_run_folded():
    run = run_of("invariance", "quick", device="cpu")
    assert order(run) == [("recorded", False), ("this run", True)]


@pytest.mark.parametrize(("preset", "given"), [("quick", {"m": 7}), ("smoke", {}), ("full", {})])
def test_an_edited_run_comes_before_the_record(preset, given):
    assert order(run_of("invariance", preset, **given)) == [
        ("this run", False),
        ("recorded", False),
    ]


def test_only_the_largest_record_is_shown():
    (shown,) = Results.of(run_of("noise", "quick")).unfolded
    assert shown.preset == "paper"


def test_a_build_at_smoke_counts_as_unedited(monkeypatch):
    monkeypatch.setenv("COCOLIB_DESTINATION", "site")
    assert order(run_of("invariance", "smoke")) == [("recorded", False), ("this run", True)]


def test_a_sweeps_point_shows_its_own_run_alone(monkeypatch):
    monkeypatch.setenv("COCOLIB_DESTINATION", "sweep")
    assert order(run_of("invariance", "quick")) == [("this run", False)]


@pytest.mark.parametrize(
    "labels",
    [
        "rotation(0,high=45)=Small turn, mlp=Dense",
        {"rotation(0, high=45)": "Small turn", "mlp": "Dense"},
    ],
)
def test_labels_find_their_names_however_they_are_spaced(labels):
    given = {"preset": "smoke", "transforms": "rotation(0,high=45)", "labels": labels}
    assert Chapter(given, "invariance").labels == {
        "rotation(0, high=45)": "Small turn",
        "mlp": "Dense",
    }


def test_labels_change_no_parameter():
    plain = Chapter({"preset": "smoke"}, "invariance")
    labelled = Chapter({"preset": "smoke", "labels": "mlp=Dense"}, "invariance")
    assert labelled.parameters == plain.parameters


@pytest.mark.parametrize(("labels", "cause"), [("mpl=Dense", "mpl"), ("Dense", "dictionary")])
def test_a_label_that_names_nothing_is_refused(labels, cause):
    with pytest.raises(ValueError, match=cause):
        Chapter({"preset": "smoke", "labels": labels}, "invariance")
