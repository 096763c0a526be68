from dataclasses import replace
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

import cocolib as cc
from cocolib.core.seeds import generator, seeded
from cocolib.experiments.manual.speed import plain_epoch
from cocolib.training import (
    Protocol,
    Trainer,
    metrics,
    sparse_forward,
    standardise,
    train,
    training_set,
)

SMALL = Protocol(width=3, size=70, epochs=3, lr=0.05, decay=1e-2, milestones=(1, 2))
DATA = cc.load_dataset()
TEST = training_set(cc.load_dataset(split="test"), Protocol(size=50), seed=0)


def run(protocol=SMALL, **options):
    return train(protocol, DATA, TEST, **{"device": "cpu"} | options)


@pytest.mark.parametrize("width", [3, 24])  # only the wider one skips the background
@pytest.mark.parametrize("bias", [True, False])
def test_the_trainer_follows_a_plain_loop(bias, width):
    protocol = replace(SMALL, bias=bias, width=width)
    sample = training_set(DATA, protocol, seed=0)
    trainer = Trainer(protocol, sample, seed=0, device="cpu")
    with seeded(0, "weights"):
        model = cc.models.SparseCNN(width=width, bias=bias)
    optimiser = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=1e-2)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [1, 2], 0.2)
    ours = []
    theirs = []
    trainer.optimiser.register_step_post_hook(
        lambda *_: ours.append(metrics.weights(trainer.model))
    )
    optimiser.register_step_post_hook(lambda *_: theirs.append(metrics.weights(model)))
    for epoch in range(3):
        trainer.epoch(epoch)
        order = torch.randperm(70, generator=generator(0, "order", epoch)).split(32)
        batches = [(standardise(sample.images[i]), sample.labels[i]) for i in order]
        plain_epoch(model, optimiser, batches)
        schedule.step()
    assert len(ours) == 9
    torch.testing.assert_close(ours, theirs)


def test_noise_on_the_inputs_is_new_in_each_epoch_and_leaves_the_sample_alone(monkeypatch):
    protocol = replace(SMALL, input_noise=0.5, batch_size=70)
    sample = training_set(DATA, protocol, seed=0)
    trainer = Trainer(protocol, sample, seed=0, device="cpu")
    forward = mock.Mock(wraps=trainer._forward)
    monkeypatch.setattr(trainer, "_forward", forward)

    def noise_in(epoch):
        """What was added to each image's pixels, in the order of the sample."""
        trainer.epoch(epoch)
        shown = forward.call_args.args[1]
        pixels = shown * 0.3081 + 0.1307
        return pixels[trainer.order(epoch).argsort()] - sample.images

    first = noise_in(0)
    second = noise_in(1)
    assert [first.std().item(), second.std().item()] == pytest.approx([0.5, 0.5], rel=0.02)
    assert abs((first * second).mean()) < 0.01
    assert torch.equal(trainer.images, standardise(sample.images))


def test_a_wide_network_with_no_background_trains_as_by_the_tables():
    protocol = replace(SMALL, width=17, size=20, epochs=1, input_noise=0.5)
    assert run(protocol).log[0] == pytest.approx(run(protocol, as_on_gpu=True).log[0], rel=1e-4)


def test_the_log_agrees_with_norm_bound():
    protocol = replace(SMALL, random_labels=0.5)
    done = run(protocol)
    sample = training_set(DATA, protocol, seed=0)

    def bound_on(images):
        return cc.norm_bound(done.model, images, sample.labels, strict=False, device="cpu")

    seen = bound_on(standardise(sample.images))
    expected = {
        "rho": seen.rho,
        "published_gap": seen.published_gap,
        "repaired_gap": seen.repaired_gap,
        "plotted_gap": bound_on(sample.images).published_gap,
    }
    assert {name: done.log[-1][name] for name in expected} == pytest.approx(expected)
    assert done.final["train_error"] == seen.training_error
    assert done.final["margin_error"] == seen.margin_error
    wrong = done.model(standardise(TEST.images)).argmax(1) != TEST.labels
    assert done.final["noisy_test_error"] == pytest.approx(wrong.double().mean().item() / 2 + 0.45)


def test_random_labels_are_drawn_from_all_ten_classes():
    clean, noisy = (training_set(DATA, Protocol(random_labels=p), seed=0) for p in (0, 0.5))
    assert torch.equal(clean.images, noisy.images)
    assert clean.labels.bincount().tolist() == [400] * 10
    assert (clean.labels == noisy.labels).double().mean() == pytest.approx(0.55, abs=0.015)


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path):
    def interrupt(row):
        if row["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path / "run.pt", report=interrupt)
    reported = []
    state = torch.get_rng_state()
    resumed = run(checkpoint=str(tmp_path / "run.pt"), report=reported.append)
    alone = run()
    assert [row["epoch"] for row in reported] == [3]
    assert (resumed.log, resumed.final) == (alone.log, alone.final)
    assert torch.equal(state, torch.get_rng_state())


def test_a_foreign_or_damaged_checkpoint_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.pt"
    run(checkpoint=path)
    content = path.read_bytes()
    with pytest.raises(ValueError, match="another decay"):
        run(replace(SMALL, decay=0), checkpoint=path)
    assert path.read_bytes() == content
    path.write_bytes(content[:100])
    with pytest.raises(ValueError, match="damaged"):
        run(checkpoint=path)


def test_a_diverged_run_says_so():
    done = run(replace(SMALL, lr=1e6))
    assert done.diverged
    assert len(done.log) < 3
    assert not done.final


@pytest.mark.parametrize("change", [{"width": 0}, {"random_labels": 50}, {"lr": -1}, {"size": 2.5}])
def test_a_bad_protocol_is_named(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        Protocol(**change)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("half", [False, True])
def test_cuda_trains_and_resumes_like_the_cpu(half, tmp_path):
    def interrupt(row):
        raise KeyboardInterrupt

    protocol = replace(SMALL, width=8, size=1000, half=half)
    options = {"device": "cuda", "checkpoint": tmp_path / "run.pt"}
    with pytest.raises(KeyboardInterrupt):
        run(protocol, report=interrupt, **options)
    resumed = run(protocol, **options)
    assert resumed.log == run(protocol, device="cuda").log
    for name in ("rho", "loss"):
        assert resumed.log[-1][name] == pytest.approx(run(protocol).log[-1][name], rel=5e-3)


def test_the_operator_norm_is_the_top_singular_value():
    kernel = torch.randn(3, 2, 2, 2)
    matrix = F.conv2d(torch.eye(2 * 26 * 26).view(-1, 2, 26, 26), kernel).flatten(1)
    top = torch.linalg.matrix_norm(matrix, 2).item()
    assert 0.99 * top < metrics.operator_norm(kernel, 26) < 1.0001 * top


def test_the_path_norm_without_biases_counts_paths():
    trainer = Trainer(replace(SMALL, width=1), TEST, seed=0, device="cpu")
    *convolutions, head = sparse_forward.tensors(trainer.model)
    head.direction.data.fill_(1)
    for layer in convolutions:  # four taps of 2
        layer.direction.data.fill_(1)
        layer.gain.data.fill_(4)
    expected = 2**3 * (4**3 * 625 * 10) ** 0.5
    assert trainer.final_measures()["path_norm_without_biases"] == pytest.approx(expected)


def test_a_pair_of_bytes_trains_as_its_data_set_does():
    pairs = [
        ((255 * data.images[:, 0]).round().byte(), data.labels.tolist()) for data in (DATA, TEST)
    ]
    assert train(SMALL, *pairs, device="cpu").log == run().log


def with_gradients(outputs, model, mix):
    """The outputs, and the gradient of their sum under the weights `mix` for each parameter."""
    return outputs, *torch.autograd.grad((mix * outputs).sum(), list(model.parameters()))


def sparse_outputs(model, images, background, dtype, spare=4):
    live = sparse_forward.near_ink(images, background)
    room = int(live.sum()) + spare
    layers = sparse_forward.tensors(model)
    return sparse_forward.outputs(layers, images, background, live, room, dtype)


@pytest.mark.parametrize("spare", [4, 50])
@pytest.mark.parametrize("share", [0, 0.02, 1])
def test_skipping_the_background_changes_no_output_or_gradient(share, spare):
    model = cc.models.SparseCNN(width=3).double()
    background = torch.tensor(-0.4).double()
    images = torch.randn(5, 1, 28, 28).double().where(torch.rand(5, 1, 28, 28) < share, background)
    mix = torch.randn(5, 10)
    ours = sparse_outputs(model, images, background, torch.float64, spare)
    torch.testing.assert_close(
        with_gradients(ours, model, mix), with_gradients(model(images), model, mix)
    )


def relative_error_in_float16():
    """The largest error of the sparse pass's outputs, as a share of the largest output."""
    model = cc.models.SparseCNN(width=5, bias=False)
    images = torch.randn(5, 1, 28, 28).where(torch.rand(5, 1, 28, 28) < 0.05, 0)
    exact = model(images)
    ours = sparse_outputs(model, images, torch.tensor(0.0), torch.float16)
    return (ours - exact).abs().max() / exact.abs().max()


def test_products_in_float16_lose_only_their_rounding():
    assert 0 < relative_error_in_float16() < 3e-3


def test_that_limit_exposes_products_that_are_one_per_cent_too_large(monkeypatch):
    affine = sparse_forward._affine
    monkeypatch.setattr(sparse_forward, "_affine", lambda x, w, shift: affine(x, 1.01 * w, shift))
    assert relative_error_in_float16() > 3e-3


def test_a_long_epoch_takes_as_many_steps_as_a_larger_set():
    trainer = Trainer(replace(SMALL, epoch_size=320), TEST, seed=0, device="cpu")
    steps = []
    trainer.optimiser.register_step_post_hook(lambda *_: steps.append(1))
    trainer.epoch(0)
    assert len(steps) == 10
