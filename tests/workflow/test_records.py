import json

import filelock
import pytest

from cocolib.workflow.chapter import Chapter
from cocolib.workflow.cli import main
from cocolib.workflow.results import canaries, recording, records, store
from cocolib.workflow.results.parameters import EXPERIMENTS, resolve

TINY = {"preset": "smoke", "dimensions": 2, "fits": "logistic", "record": True}  # four units


@pytest.mark.parametrize("experiment", [name for name in EXPERIMENTS if name != "report"])
def test_the_books_record_is_whole_and_not_stale(experiment, canary):
    record = records.load(experiment)
    assert record.units and not record.missing
    for run in filter(None, [record, records.load(experiment, paper=True)]):
        assert run.seal == run.digest()
        assert list(canaries.differences(run.canary, canary(experiment))) == []


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Record a tiny run, as if on a new machine. Returns how many of its units it computed."""
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    compute, caches = store.compute, iter(range(99))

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
    assert part.size == "10 trials, reduced, 1 unit not run"
    assert record() == 1
    assert records.load("generators").units[:3] == part.units


def test_only_the_flag_writes_a_record_and_only_a_record_run_reads_one(record):
    assert record(record="false") == 4 and records.load("generators") is None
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
    assert main(command) != 0 and records.load("generators").units == before
    assert main([*command, "--drop"]) == 0
    after = records.load("generators")
    assert after.sealed and after.units == [unit for unit in before if unit["unit"]["m"] == 20]
    assert 0 < len(after.units) < len(before)


def age(drift=0.0, *, canary=True, redefined=False):
    """Make the record one of older code, whose canary or whose units gave other values."""
    run = records.load("generators")
    for unit in run.canary if canary else run.units:
        unit["rows"][0]["value"] += drift
    for unit in run.units:
        unit["code"] = "older"
    run.canary[0]["unit"]["trials"] += redefined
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
    assert check["recorded"] == check["recomputed"] and check["compared"] == "its rows"


def test_a_redefined_canary_is_stamped_after_a_real_unit_comes_out_again(record, canary):
    record()
    assert recording.stamp("generators") is None
    age(redefined=True)
    units = records.load("generators").units
    assert main(["stamp", "generators"]) == 0
    run = records.load("generators")
    assert (run.units, run.canary, len(run.checks)) == (units, canary("generators"), 1)
    assert run.sealed


@pytest.mark.parametrize("change", [{}, {"canary": False, "redefined": True}])
def test_a_stale_record_is_not_stamped(record, change):
    record()
    age(0.05, **change)
    before = records.path_of("generators").read_bytes()
    with pytest.raises(ValueError, match="is stale"):
        recording.stamp("generators")
    assert records.path_of("generators").read_bytes() == before


def test_a_long_training_run_is_checked_by_its_first_epoch(monkeypatch):
    monkeypatch.setattr(canaries, "_LONGEST_CHECK", 0)
    (unit,) = resolve("tight", "smoke", {}).units()
    result = store.compute(unit, "cpu")
    found = canaries.check({unit: result})
    assert found["compared"] == "its first epoch" and not found["differences"]
    result["rows"][0]["log"]["rho"][0] *= 1.05
    assert "rho" in canaries.check({unit: result})["differences"][0]


def test_the_paper_preset_has_a_record_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("COCOLIB_RESULTS", str(tmp_path))
    tiny = {"dataset": "mnist-sample", "size": 20, "epochs": 2, "width": 1, "record": True}
    run = Chapter({"preset": "paper", "device": "cpu"} | tiny, "tight").run()
    assert records.load("tight") is None and records.load("tight", paper=True).units == run.units
    assert run.log.epoch.tolist() == [1, 2] and "reduced" in run.size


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
