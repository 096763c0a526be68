"""Conformance: every back end gives the outputs of the plain modules."""

import multiprocessing
import random
import sys

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import cocolib as cc
from cocolib.core import jit
from cocolib.ensemble.backends import compiled, kernel
from cocolib.ensemble.backends.compiled import Program
from cocolib.ensemble.backends.loop import Loop
from cocolib.ensemble.backends.runner import Block, blocks_of
from cocolib.ensemble.backends.schedule import Schedule
from cocolib.ensemble.backends.torch import Batch
from cocolib.ensemble.planning import plan_of
from cocolib.models import ARCHITECTURES, CNN, MLP, SparseCNN
from cocolib.models.equivariant import P4Conv, ScaleConv
from cocolib.models.lenet import LENETS
from cocolib.models.variants import VARIANTS

CPU, HOST = torch.device("cpu"), jit.host()
AVX2 = jit.Target(HOST.triple, "haswell", "+avx,+avx2,+fma")
NEON = jit.Target("aarch64-unknown-linux-gnu", "generic", "+neon")
BUILT_IN = ARCHITECTURES | VARIANTS | LENETS | {"sparse": lambda: SparseCNN(width=3)}


def scrambled(network):
    """Batch norm as training leaves it, with some negative gains, which pooling must not pass."""
    for norm in network.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            for tensor in (norm.weight, norm.bias, norm.running_mean):
                tensor.data.normal_()
            norm.running_var.uniform_(0.1, 2)
    return network.eval()


@torch.no_grad()
def conforms(networks, x):
    chosen, plan = torch.tensor([2, 0]), plan_of(networks, x.shape[1:])
    expected = torch.stack([networks[i](x).flatten(1).T for i in chosen])
    runners = [Batch(plan, CPU), Program(plan, CPU)]
    runners += [Program(plan, CPU, AVX2)] if "+avx2" in HOST.features else []
    atol = 2e-5 * float(expected.abs().max())
    for runner in runners:
        torch.testing.assert_close(runner.outputs(x, chosen), expected, rtol=0, atol=atol)


@pytest.mark.parametrize("name", ["mlp", "cnn", "re-cnn"])
@torch.no_grad()
def test_the_loop_gives_the_outputs_of_the_plain_modules(name):
    networks = [scrambled(BUILT_IN[name]()) for _ in range(2)]
    x = torch.rand(37, 1, 28, 28)
    expected = torch.stack([network(x).T for network in networks])
    found = Loop(networks, x, CPU).logits(x, torch.arange(2))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_networks(name):
    conforms([scrambled(BUILT_IN[name]()) for _ in range(3)], torch.rand(37, 1, 28, 28))


@pytest.mark.parametrize("backend", ["compiled", "torch"])
def test_three_threads_give_the_signs_of_one(threads, backend):
    images, signs = torch.rand(300, 1, 28, 28), []
    networks = cc.Ensemble.random(CNN, n=9, fit_batch_norm=images, device="cpu").networks
    for count in (1, 3):
        threads(count)
        signs.append(cc.Ensemble(networks, device="cpu", backend=backend).signs(images))
    assert torch.equal(*signs) and signs[0].unique().tolist() == [-1, 1]


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def wide():
    """On large images its networks run in groups."""
    return nn.Sequential(nn.Conv2d(3, 2, 5, 4), nn.ReLU(), nn.Conv2d(2, 3, 3, 3))


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("n_networks, n_images", [(1, 1), (7, 33), (131, 70)])
@torch.no_grad()
def test_threads_compute_every_network_on_every_image(threads, count, n_networks, n_images):
    networks, x = [wide() for _ in range(9)], torch.randn(n_images, 3, 48, 32)
    program, chosen = Program(plan_of(networks, x.shape[1:]), CPU), torch.randint(9, [n_networks])
    expected = torch.stack([network(x).flatten(1).T for network in networks])[chosen]
    threads(count)
    torch.testing.assert_close(program.outputs(x, chosen), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("on_openmp", [True, False])
@torch.no_grad()
def test_blocks_give_their_own_part_of_a_pass(threads, monkeypatch, on_openmp):
    if not on_openmp:
        monkeypatch.setattr("cocolib.core.threads._OPENMP", None)
    networks, x = [wide() for _ in range(9)], torch.randn(70, 3, 48, 32)
    chosen = torch.randint(9, [12])
    needed = (torch.rand(4, 70) < torch.tensor([[0], [0.1], [0.6], [1]])).repeat(3, 1)
    expected = torch.stack([network(x).flatten(1).T for network in networks])[chosen]
    threads(3)
    program = Program(plan_of(networks, x.shape[1:]), CPU)
    found = program.outputs(x, chosen, blocks_of(needed.numpy()))
    torch.testing.assert_close(found.mT[needed], expected.mT[needed], rtol=0, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_fork_keeps_off_its_parents_openmp(threads, monkeypatch):
    """GNU's would hang there. LLVM's would not, so here it is replaced by one that fails."""
    threads(2)
    space, images = cc.Ensemble([CNN(), CNN()], device="cpu"), torch.rand(40, 1, 28, 28)
    expected = space.signs(images).numpy()
    monkeypatch.setattr("cocolib.core.threads._OPENMP", lambda *_: sys.exit(2))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int((space.signs(images).numpy() != expected).any())), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_tasks_cover_a_pass_once_and_end_small():
    schedule = Schedule(plan_of([CNN(), CNN()], (1, 28, 28)), HOST)
    tasks = schedule.tasks([Block(range(100), range(2 * HOST.row + 1))], threads=2)
    done = [
        (pick + lane, network)
        for pick, n_picks, first, stop in tasks
        for lane in range(n_picks)
        for network in range(first, stop)
    ]
    assert sorted(done) == [(image, i) for image in range(2 * HOST.row + 1) for i in range(100)]
    sizes = [task.stop - task.first for task in tasks]
    assert sizes == [64, 64, 64, 36, 18, 18, 9, 9, 5, 5, 2, 2, 1, 1, 1, 1]


@pytest.mark.parametrize("backend", ["compiled", "torch", "loop"])
def test_a_table_computes_each_sign_once_whatever_is_asked_first(backend):
    images = torch.rand(90, 1, 28, 28)
    space = cc.Ensemble.random(MLP, n=8, fit_batch_norm=images, device="cpu", backend=backend)
    expected = space.signs(images)
    table, before = space.table(images), space.evaluations
    asked = torch.zeros(8, 90, dtype=torch.bool)
    for _ in range(8):
        networks, picks = torch.randperm(8)[:4], torch.randint(90, [40])
        assert torch.equal(table.signs(networks, picks), expected[networks][:, picks])
        asked[networks[:, None], picks] = True
    assert space.evaluations - before == asked.sum()


def test_a_long_pass_is_cut_into_tiles_that_give_the_same_signs(monkeypatch):
    images = torch.rand(300, 1, 28, 28)
    space = cc.Ensemble.random(MLP, n=70, fit_batch_norm=images, device="cpu")
    whole, sizes, outputs = space.signs(images), [], Program.outputs

    def watched(self, images, networks, blocks=()):
        sizes.append(len(images) * len(networks))
        return outputs(self, images, networks, blocks)

    monkeypatch.setattr(Program, "outputs", watched)
    monkeypatch.setattr(compiled, "_MOST_RESULTS", 2**13)
    assert torch.equal(space.signs(images), whole) and whole.unique().tolist() == [-1, 1]
    a_task_each = Schedule.most_networks * HOST.row * torch.get_num_threads()
    assert sum(sizes) == whole.numel() and max(sizes) <= max(2**12, a_task_each)


def test_a_network_that_is_not_there_is_an_error():
    with pytest.raises(IndexError):
        cc.Ensemble([CNN(), CNN()]).evaluate(torch.tensor([2]), torch.rand(3, 1, 28, 28))


def random_layer(rng, x):
    """Any layer that can follow an activation like `x`."""
    channels, width = x.shape[1], rng.randint(1, 17)
    norm = {2: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}[x.ndim]
    options = [nn.ReLU, lambda: norm(channels)]
    if x.ndim == 2:
        return rng.choice([*options, lambda: nn.Linear(channels, width, rng.random() < 0.7)])()
    window = [rng.randint(1, min(4, size)) for size in x.shape[2:]]
    stride = rng.choice([window, [rng.randint(1, 3) for _ in window]])
    padding = [rng.randint(0, size // 2) for size in window]
    pool = nn.MaxPool2d if x.ndim == 4 else nn.MaxPool3d
    options += 2 * [lambda: pool(window, stride, padding)]
    if x.ndim == 4:
        wide = [rng.randint(0, 4) for _ in window]  # some outputs then see only padding
        options += [lambda: nn.AvgPool2d(window, stride, padding)]
        options += 3 * [lambda: nn.Conv2d(channels, width, window, stride, wide)]
    if x.ndim == 4 or x.shape[2] == 4:
        options += [lambda: P4Conv(channels, width, lift=x.ndim == 4)]
        options += [lambda: ScaleConv(channels, width)]
    return rng.choice(options)()


@torch.no_grad()
def random_chain(seed, x):
    rng, layers = random.Random(seed), []
    flatten_at = rng.randint(0, 8)
    for place in range(7):
        layers.append(nn.Flatten() if place == flatten_at else random_layer(rng, x).eval())
        x = layers[-1](x)
    return scrambled(nn.Sequential(*layers))


@pytest.mark.parametrize("seed", range(80))
def test_random_chains(seed):
    rng = random.Random(-seed)
    x = torch.randn(rng.randint(2, 40), rng.randint(1, 3), rng.randint(1, 12), rng.randint(1, 12))
    conforms([random_chain(seed, x[:2]) for _ in range(3)], x)


@pytest.mark.parametrize("pool", [(3, 1, 1), (1, 2, 0), ((1, 2, 2), None, 0)])
def test_pooling_after_a_wide_scale_layer(pool):
    def make():
        return nn.Sequential(ScaleConv(1, 1), ScaleConv(1, 2), nn.MaxPool3d(*pool), nn.ReLU())

    conforms([make() for _ in range(3)], torch.randn(5, 1, 4, 8))


class Tutorial(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Conv2d(3, 4, 3, padding="same"), nn.Conv2d(4, 5, 3)
        self.dense, self.drop = nn.Linear(5 * 2 * 2, 3), nn.Dropout()
        self.register_buffer("centre", torch.rand(1, 3, 1, 1))

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.a((x - self.centre) / 0.3), inplace=True), 2)
        x = F.avg_pool2d(self.b(x).relu(), kernel_size=2)
        x = self.drop(x.view(-1, x.size()[1:].numel()))
        return F.log_softmax(self.dense(torch.flatten(x.reshape(len(x), -1), 1)), dim=1)


class GlobalMean(Tutorial):
    def forward(self, x):
        x = F.adaptive_avg_pool2d(-torch.relu(self.a(x)), (3, 6))
        return F.conv2d(x, self.b.weight, stride=2, padding=1).mean((2, 3)).softmax(-1)


@pytest.mark.parametrize("factory", [Tutorial, GlobalMean])
def test_classes_with_their_own_forward(factory):
    conforms([factory().eval() for _ in range(3)], torch.rand(9, 3, 12, 12))


@pytest.mark.parametrize("budget", [1, 2**17])
@torch.no_grad()
def test_the_torch_back_end_in_any_chunks(budget):
    networks, x = [scrambled(CNN()) for _ in range(3)], torch.rand(19, 1, 28, 28)
    found = Batch(plan_of(networks, x.shape[1:]), CPU).outputs(x, torch.arange(3), budget)
    torch.testing.assert_close(found, torch.stack([n(x).T for n in networks]), rtol=0, atol=1e-4)


@pytest.mark.parametrize("target, instruction", [(NEON, "fmla\tv"), (AVX2, "vfmadd231ps\t%ymm")])
def test_other_processors_get_vector_code(target, instruction):
    if target is AVX2:
        target = AVX2._replace(triple="x86_64-unknown-linux-gnu")
    module, machine = jit.optimised(kernel._Kernel(target.block, target.row).write(), target)
    assert machine.emit_assembly(module).count(instruction) >= 2 * target.block


@pytest.mark.parametrize("backend", ["auto", "torch", "loop"])
@pytest.mark.parametrize("fault", ["weight", "overflow"])
def test_no_maximum_or_relu_hides_a_nan(digits, backend, fault):
    network = CNN()
    if fault == "weight":
        network[0].weight.data[7, 0, 1, 1] = torch.nan
    else:
        network[0].weight.data *= 1e30
        network[4].weight.data *= 1e30
    with pytest.raises(ValueError, match="NaN"):
        cc.Ensemble([CNN(), network, CNN()], backend=backend).signs(digits.images[:5])
