import dataclasses
import json

import filelock
import pytest

from cocolib.experiments.cocomplexity import generators
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.cli import main
from cocolib.workflow.report import claims
from cocolib.workflow.results import records, renewal, spot_checks, store
from cocolib.workflow.results.canaries import Canaries
from cocolib.workflow.results.parameters import EXPERIMENTS, resolve

TINY = {"preset": "smoke", "dimensions": 2, "fits": "logistic", "record": True}  # four units


RECORDED = [name for name in EXPERIMENTS if name != "report"]


def claims_on(experiment):
    """The names of the claims whose verdicts rest on this experiment's records."""
    return [
        claim.name
        for claim in claims.all_claims()
        if any(run.experiment == experiment for run in claim.judge().records)
    ]


@pytest.mark.parametrize("experiment", RECORDED)
def test_the_books_record_is_whole(experiment):
    record = records.load(experiment)
    assert record.units
    assert not record.missing


@pytest.mark.parametrize("experiment", RECORDED)
def test_the_books_records_are_sealed_and_fresh(experiment, canaries):
    for run in filter(None, [records.load(experiment), records.load(experiment, paper=True)]):
        assert run.sealed
        assert canaries.why_stale(run) is None, f"These claims rest on it: {claims_on(experiment)}"


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Record a tiny run, as if on a new machine. Returns how many of its units it computed."""
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    compute = store.compute
    caches = iter(range(99))

    def run(stop_after=99, **given):
        done = []

        def counted(unit, *options):
            if unit.dimension == 2:  # not the canary
                if len(done) == stop_after:
                    raise KeyboardInterrupt
                done.append(unit)
            return compute(unit, *options)

        monkeypatch.setattr(store, "compute", counted)
        Chapter(TINY | {"cache": tmp_path / str(next(caches))} | given, "generators").run()
        return len(done)

    return run


def edit(change):
    path = records.path_of("generators")
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_record_grows_a_unit_at_a_time_and_resumes_anywhere(record):
    with pytest.raises(KeyboardInterrupt):
        record(stop_after=3)
    part = records.load("generators")
    assert (len(part.units), len(part.missing)) == (3, 1)
    assert part.size == "10 trials, reduced, 1 run missing"
    assert record() == 1
    assert records.load("generators").units[:3] == part.units


def test_only_the_flag_writes_a_record_and_only_a_record_run_reads_one(record):
    assert record(record="false") == 4
    assert records.load("generators") is None
    assert [record(), record(), record(record=False)] == [4, 0, 4]


def test_recorded_units_are_not_dropped(record):
    record()
    before = records.path_of("generators").read_bytes()
    with pytest.raises(ValueError, match="2 units that this run would drop"):
        record(m=10)
    assert records.path_of("generators").read_bytes() == before


def test_units_are_dropped_on_request_and_the_others_kept(record, tmp_path):
    record(m=[10, 20])
    before = records.load("generators").units
    given = ["-p", "dimensions", "2", "-p", "fits", "logistic", "-p", "m", "20"]
    command = ["record", "generators", "--from", str(tmp_path), "--preset", "smoke", *given]
    assert main(command) != 0
    assert records.load("generators").units == before
    assert main([*command, "--drop"]) == 0
    after = records.load("generators")
    assert after.sealed
    assert after.units == [unit for unit in before if unit["unit"]["m"] == 20]
    assert 0 < len(after.units) < len(before)


def age(drift=0.0, *, canary=True):
    """Make the record one of older code, whose canary or whose units gave other values."""
    run = records.load("generators")
    for unit in run.canary if canary else run.units:
        unit["rows"][0]["value"] += drift
    for unit in run.units:
        unit["code"] = "older"
    records.save(run)


@pytest.mark.parametrize("drift, kept", [(1e-7, 4), (0.001, 1)])
def test_units_from_older_code_stand_only_while_the_canary_agrees(record, drift, kept):
    record()
    age(drift)
    with pytest.raises(KeyboardInterrupt):
        record(stop_after=1)
    assert len(records.load("generators").units) == kept


@pytest.mark.parametrize("deleted", [False, True])
def test_a_changed_canary_is_never_stamped_on_cached_numbers(
    record, deleted, tmp_path, monkeypatch
):
    record(cache=tmp_path / "kept")
    before = records.load("generators").table.value
    if deleted:
        records.path_of("generators").unlink()
    monkeypatch.setattr("cocolib.experiments.cocomplexity.generators._TEST_POINTS", 20)
    with pytest.raises(KeyboardInterrupt):
        record(stop_after=2, cache=tmp_path / "kept")
    record(cache=tmp_path / "kept")
    after = records.load("generators").table.value
    afresh = Chapter(TINY | {"record": False, "cache": tmp_path / "empty"}, "generators").run()
    assert after.equals(afresh.table.value)
    assert not after.equals(before)


def test_cached_numbers_are_recorded_after_one_is_checked(record, tmp_path):
    record(record=False, cache=tmp_path / "kept")
    assert record(cache=tmp_path / "kept") == 1
    (check,) = records.load("generators").checks
    assert check["recorded"] == check["recomputed"]
    assert check["compared"] == "its rows"


def test_a_fresh_record_keeps_its_canary_so_that_small_changes_cannot_add_up(record):
    record()
    age(1e-7)
    before = records.load("generators").canary
    record()
    assert records.load("generators").canary == before


def redefine_canary(monkeypatch, **values):
    presets = generators.Parameters.presets
    changed = dataclasses.replace(presets, canary={**presets.canary, **values})
    monkeypatch.setattr(generators.Parameters, "presets", changed)


def assert_stamp_is_refused(cause):
    before = records.path_of("generators").read_bytes()
    with pytest.raises(ValueError, match=cause):
        renewal.stamp("generators", Canaries())
    assert records.path_of("generators").read_bytes() == before


def test_a_fresh_record_needs_no_stamp(record):
    record()
    assert renewal.stamp("generators", Canaries()) is None


def test_a_redefined_canary_is_renewed_after_real_units_come_out_again(record, monkeypatch):
    record()
    before = records.load("generators")
    redefine_canary(monkeypatch, trials=21)
    assert "redefined" in Canaries().why_stale(before)

    assert main(["stamp", "generators"]) == 0

    after = records.load("generators")
    assert after.sealed
    assert after.units == before.units
    assert [check["compared"] for check in after.checks] == ["its rows"]
    assert Canaries().why_stale(after) is None


def test_a_stale_record_is_not_stamped(record):
    record()
    age(0.001)
    assert_stamp_is_refused("is stale.*in its canary")


def test_redefining_a_canary_does_not_hide_a_change_too_small_for_a_spot_check(record, monkeypatch):
    record()
    age(0.001)
    redefine_canary(monkeypatch, trials=21)
    assert_stamp_is_refused("is stale.*in its canary")


def test_a_new_canary_is_not_put_on_units_that_do_not_come_out_again(record, monkeypatch):
    record()
    age(0.05, canary=False)
    redefine_canary(monkeypatch, trials=21)
    assert_stamp_is_refused("is stale.*in one of its units")


def test_a_canary_that_reaches_further_is_checked_on_the_units_that_it_newly_reaches(
    record, monkeypatch
):
    redefine_canary(monkeypatch, fits="logistic")
    record(fits=["logistic", "least-squares"])
    run = records.load("generators")
    for unit in run.units:
        if "least-squares" in unit["unit"].values():
            unit["rows"][0]["value"] += 0.05
    records.save(run)
    redefine_canary(monkeypatch, fits=["logistic", "least-squares"])
    assert_stamp_is_refused("is stale.*in one of its units")


def test_an_edited_record_is_not_stamped(record, monkeypatch):
    record()
    edit(lambda content: content["units"].pop())
    redefine_canary(monkeypatch, trials=21)
    assert_stamp_is_refused("has been edited")


def test_a_long_training_run_is_checked_by_its_first_epoch(monkeypatch):
    monkeypatch.setattr(spot_checks, "_LONGEST_SECONDS", 0)
    (unit,) = resolve("tight", "smoke", {}).units()
    result = store.compute(unit, "cpu")
    found = spot_checks.spot_check({unit: result})
    assert found["compared"] == "its first epoch"
    assert not found["differences"]
    result["rows"][0]["log"]["rho"][0] *= 1.05
    assert "rho" in spot_checks.spot_check({unit: result})["differences"][0]


def test_the_paper_preset_has_a_record_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    tiny = {"dataset": "mnist-sample", "size": 20, "epochs": 2, "width": 1, "record": True}
    run = Chapter({"preset": "paper", "device": "cpu"} | tiny, "tight").run()
    assert records.load("tight") is None
    assert records.load("tight", paper=True).units == run.units
    assert run.log.epoch.tolist() == [1, 2]
    assert "reduced" in run.size


def test_two_runs_cannot_write_one_record(record, tmp_path):
    with (
        filelock.FileLock(tmp_path / "generators.lock"),
        pytest.raises(ValueError, match="Another"),
    ):
        record()


@pytest.mark.parametrize(
    "change, cause", [(lambda c: c.update(format=3), "has format 3"), (dict.clear, "is damaged")]
)
def test_an_unreadable_record_is_named_and_left_alone(record, change, cause):
    record()
    edit(change)
    before = records.path_of("generators").read_bytes()
    with pytest.raises(ValueError, match=cause):
        record()
    assert records.path_of("generators").read_bytes() == before
