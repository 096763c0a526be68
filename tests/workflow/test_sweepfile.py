import pytest

from cocolib.workflow.results.records import SOURCE
from cocolib.workflow.sweep import sweepfile

CLEAN = """chapter: normbounds/decay
preset: smoke
fixed:
  random_labels: [0]
  half: false
grid:
  decay: [0.0001, 0.001]
  size: [1000]
"""


def load(tmp_path, content, **options):
    path = tmp_path / "my sweep.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return sweepfile.load(path, **options)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# Zoë's\n" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.replace("0.0001", "1e-4").replace("1000", "1e3").replace("false", "No"),
        CLEAN.replace("[", "").replace("]", ""),
        CLEAN.replace("0.001]", "0.001, 1e-3]"),
        CLEAN.replace("normbounds/decay", "book/normbounds/decay.ipynb"),
        "---\n" + CLEAN.replace("preset: smoke\nfixed:", "fixed:\n  preset: smoke") + "slurm:\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_points(tmp_path, saved):
    points = load(tmp_path, saved).points
    assert [(p.parameters.decay, p.parameters.size) for p in points] == [
        ((1e-4,), 1000),
        ((1e-3,), 1000),
    ]
    assert points == load(tmp_path, CLEAN).points


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("size:", "epohcs:", "line 8: .*Did you mean 'epochs'"),
        ("grid:", "gird:", "line 6: .*Did you mean 'grid'"),
        ("decay\n", "decoy\n", "line 1: .*Did you mean 'normbounds/decay'"),
        ("[1000]", "[ten]", "line 8: size must be a whole number"),
        ("[1000]", "1,000", "line 8: is 1,000 one number or several"),
        ("[0.0001, 0.001]", "[0,0001, 0,001]", "line 7: is 0,0001 one number or several"),
        ("[0.0001, 0.001]", "0,01", "line 7: is 0,01 one number or several"),
        ("[0.0001, 0.001]", "\n  - 0,001", "line 8: is 0,001 one number or several"),
        ("half: false", "lr: 0,050", "line 5: .*a decimal takes a point"),
        ("half: false", "batch_size: 1e10", "line 5: .*the limit is 1,000,000"),
        ("half: false", "width: 5000", "line 5: .*the limit is 4,096"),
        pytest.param("[1000]", 2000 * "[" + 2000 * "]", "nested too deeply", id="brackets"),
        pytest.param("grid:", 10**6 * "#" + "\ngrid:", "in bytes is 1,000,", id="megabyte"),
        ("grid:", "slurm: {time: &a [*a, *a]}\ngrid:", "line 6: expected a value"),
        ("grid:", "? &a [*a]\n: 1\ngrid:", "line 6: expected a value"),
        ("grid:", "slurm: {memory: 16}\ngrid:", "line 6: .*as in 16G"),
        ("grid:", "slurm: {options: -C a100}\ngrid:", "line 6: .*--name=value"),
        ("grid:", "slurm: {options: --array=1-2}\ngrid:", "line 6: cocolib sets --array"),
        ("grid:", "slurm: {options: \"--comment='a\\nb'\"}\ngrid:", "line 6: .*--name=value"),
        ("[1000]", "[]", "line 8: the list is empty"),
        ("[1000]", "[1000", "this is not YAML: .* starts at line 8"),
        (" ", "\xa0", "line 3: .*no-break spaces"),
        ("size: [1000]", "device: [cpu, auto]", "line 8: device changes no result"),
        ("  half", "\thalf", "line 5: .*not tabs"),
        ("[1000]", "&a [*a]", "line 8: expected a value"),
        ("[0]", "[50]", "line 4: random_labels must be from 0 to 1"),
        ("half: false", "size: 5", "line 8: size is given twice"),
        ("half: false", "random_labels: 1", "line 5: random_labels is given twice"),
        ("half: false", "record: true", "line 5: Unknown parameter 'record'"),
        ("half: false", "dataset: absent.npz", "line 5: There is no data file"),
        ("half: false", "device: cuda:99", "line 5: .*CUDA devices"),
        ("[1000]", f"{list(range(1, 301))}\n  seed: {list(range(300))}", "180,000 points"),
        ("grid:", "slurm: {time: soon}\ngrid:", "line 6: time must be"),
        ("grid:", 'slurm: {partition: "a\\n#SBATCH"}\ngrid:', "line 6: partition may hold only"),
        (CLEAN, "", "line 1: name one chapter"),
    ],
)
def test_a_fault_is_given_with_its_line(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


def test_a_file_in_another_encoding_is_refused_with_its_line(tmp_path):
    with pytest.raises(ValueError, match=r"line 9: .*Save the file as UTF-8"):
        load(tmp_path, (CLEAN + "# Zoë's\n").encode("cp1252"))


def test_a_fault_is_blamed_on_its_setting_whatever_its_words(tmp_path):
    (tmp_path / "net.py").write_text("def make():\n    raise ValueError('no seed, no preset')")
    text = "chapter: invariance\npreset: smoke\nfixed:\n seed: 1\ngrid:\n architectures:\n"
    with pytest.raises(ValueError, match=r"line 8: .*no seed"):
        load(tmp_path, text + " - mlp\n - net.py:make\n m: [20]")


def test_a_grids_values_may_be_lists(tmp_path):
    plan = load(tmp_path, CLEAN.replace("[0.0001, 0.001]", "[[0.1, 0.2], 0.3, [0.4]]"))
    assert [point.parameters.decay for point in plan.points] == [(0.1, 0.2), (0.3,), (0.4,)]


@pytest.mark.parametrize(
    "option",
    [
        "--ntasks=4",
        "--nodes=2",
        "--nodes=1-2",
        "--ntasks-per-node=2",
        "--tasks-per-node=2",
        "--ntasks-per-n=2",
        "--ntasks-per-gpu=1",
    ],
)
def test_an_option_that_starts_a_point_several_times_is_refused(tmp_path, option):
    with pytest.raises(ValueError, match=r"line 10: .*several times"):
        load(tmp_path, f"{CLEAN}slurm:\n  options: {option}")


def test_options_that_ask_for_one_task_are_passed_on(tmp_path):
    plan = load(tmp_path, CLEAN + "slurm:\n  options: --ntasks=1 --nodes=1 --nodelist=a")
    assert plan.slurm == {"options": {"ntasks": "1", "nodes": "1", "nodelist": "a"}}


@pytest.mark.parametrize("nothing", ["null", "~", "", "None"])
def test_null_sets_nothing_in_any_section(tmp_path, nothing):
    plain = load(tmp_path, "chapter: noise")
    text = "chapter: noise\npreset: ?\n"
    for sections in "fixed: ?\ngrid: ?\nslurm: ?", "fixed:\n lr: ?\nslurm:\n qos: ?\n cpus: ?":
        assert load(tmp_path, (text + sections).replace("?", nothing)) == plain


@pytest.mark.parametrize("chapter", ["supremum", "generators"])
def test_a_chapter_that_holds_its_whole_sample_has_a_lower_limit(tmp_path, chapter):
    with pytest.raises(ValueError, match=r"line 2: .*the limit is"):
        load(tmp_path, f"chapter: {chapter}\nfixed: {{m: 1e6}}")


def test_any_option_of_sbatch_is_passed_on(tmp_path):
    plan = load(tmp_path, CLEAN + "slurm:\n  options: --gres=gpu:a100:1 --wckey=ours --requeue")
    assert plan.slurm == {"options": {"gres": "gpu:a100:1", "wckey": "ours", "requeue": True}}


def test_a_login_node_need_not_have_the_gpu(tmp_path):
    plan = load(tmp_path, CLEAN.replace("half: false", "device: CUDA"), elsewhere=True)
    assert plan.points[0].given["device"] == "cuda"


def test_paths_start_at_the_sweep_file(tmp_path):
    (tmp_path / "net.py").write_text("from cocolib.models import MLP as make")
    (tmp_path / "cnn").mkdir()
    plan = load(tmp_path, "chapter: invariance\nfixed:\n  architectures: cnn, net.py:make")
    assert plan.points[0].parameters.architectures == ("cnn", f"{tmp_path}/net.py:make")


@pytest.mark.parametrize("name", ["cocomplexity", "rethought", "certificates"])
def test_the_shipped_sweeps_are_valid(name):
    assert len(sweepfile.load(SOURCE / f"book/sweeps/{name}.yaml").points) > 1
