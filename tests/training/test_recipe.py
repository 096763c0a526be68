from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import cocolib as cc
from cocolib.experiments.normbounds.shared import drawing, summaries
from cocolib.training import Protocol, Recipe, train, training_set
from cocolib.training.protocol import epoch_order
from cocolib.workflow.chapter import Chapter
from cocolib.workflow.report import show
from cocolib.workflow.results.parameters import resolve

SHORT = Protocol(width=2, size=33, epochs=3, batch_size=16, milestones=(2,), random_labels=0.5)


def colours(n):
    labels = torch.arange(n) % 3
    images = 0.5 * torch.rand(n, 3, 6, 9) + 0.5 * torch.eye(3)[labels][..., None, None]
    return cc.load_dataset((images, labels))


def network():
    return nn.Sequential(
        nn.Flatten(), nn.Linear(162, 8, bias=False), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3)
    )


ADAM = Recipe(factory=network, optimiser=torch.optim.Adam, loss=nn.CrossEntropyLoss())


def test_a_recipe_with_the_published_choices_is_the_published_run():
    data = cc.load_dataset(), cc.load_dataset(split="test").only([0])
    protocol = replace(SHORT, size=32)
    ours = train(protocol, *data, recipe=Recipe(standardise="mnist")).final
    theirs = train(protocol, *data).final
    assert ours["margin_50"] == pytest.approx(theirs["margin_50"], rel=1e-3)
    spectral = sum(np.log(theirs[f"operator_norm_{i}"]) for i in range(1, 5))
    assert ours["log_spectral_product"] == pytest.approx(spectral, abs=1e-3)
    assert "a bias" in ours["missing"]
    for name in ("path_norm", "distance", "path_norm_without_biases", "weight_distance"):
        assert ours[name] == pytest.approx(theirs[name], rel=1e-3), name


def test_it_takes_the_steps_of_a_plain_loop_on_its_own_standardisation():
    data = colours(40)
    model = network()
    first = {name: value.clone() for name, value in model.state_dict().items()}
    done = train(SHORT, data, colours(9), recipe=replace(ADAM, factory=lambda: model))
    sample = training_set(data, SHORT, seed=0, classes=3)
    x = sample.images - sample.images.mean((0, 2, 3), keepdim=True)
    x /= x.square().mean((0, 2, 3), keepdim=True).sqrt()
    adam = torch.optim.Adam(model.parameters(), weight_decay=1e-4)
    for epoch, rate in enumerate([0.01, 0.01, 0.002]):
        adam.param_groups[0]["lr"] = rate
        for batch in epoch_order(SHORT, 33, 0, epoch).split([16, 17]):
            adam.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), sample.labels[batch]).backward()
            adam.step()
    torch.testing.assert_close(done.model.state_dict(), model.state_dict(), atol=1e-4, rtol=1e-3)
    assert sample.labels.max() == 2
    assert done.final["noisy_test_error"] == pytest.approx(done.final["test_error"] / 2 + 1 / 3)
    moved = cc.diagnose(model, x, sample.labels, initial=first, only="distance").distance
    assert done.final["distance"] == pytest.approx(moved, rel=1e-3)


def test_it_resumes_with_dropout_and_augmentation_and_refuses_another_recipe(tmp_path):
    def stop(row):
        raise KeyboardInterrupt

    recipe = replace(
        ADAM,
        factory=lambda: nn.Sequential(nn.Dropout(), network()),
        augment=cc.transforms.Rotation(0, 20, fill=0.5),
    )
    given = SHORT, colours(40), colours(9)
    path = tmp_path / "run.pt"
    with pytest.raises(KeyboardInterrupt):
        train(*given, recipe=recipe, checkpoint=path, report=stop)
    assert train(*given, recipe=recipe, checkpoint=path).log == train(*given, recipe=recipe).log
    with pytest.raises(ValueError, match="another recipe"):
        train(*given, recipe=replace(recipe, optimiser=torch.optim.AdamW), checkpoint=path)


def test_a_run_that_diverges_says_so():
    assert train(replace(SHORT, lr=1e9), colours(40), colours(9), recipe=Recipe()).diverged


@pytest.mark.parametrize("name", ["noise", "decay", "size", "batch"])
def test_only_a_choice_of_ones_own_leaves_the_published_units(name):
    plain, own = (resolve(name, "smoke", given) for given in ({}, {"optimiser": "Adam"}))
    assert {type(unit).__name__ for unit in plain.units()} == {"TrainingRun"}
    assert {type(unit).__name__ for unit in own.units()} == {"OwnRun"}
    assert (plain.lr, own.lr) == (0.05, 0.003)


def test_a_chapter_draws_what_applies_and_says_what_did_not_fit(monkeypatch):
    drawn = []
    monkeypatch.setattr(show, "figure", lambda *given, **options: drawn.append(given))
    given = {"dataset": {"train": colours(40), "test": colours(9)}, "model": network, "epochs": 1}
    chapter = Chapter({"preset": "smoke", "loss": "cross-entropy"} | given, "noise")
    assert drawing.results(chapter, "random_labels").own is None
    run = chapter.run()
    picture, caption = drawn[-1]
    titles = {panel.get_title() for panel in picture.axes}
    assert "path norm, without biases" in titles
    assert "guaranteed gap" not in titles
    assert "did not fit" in caption
    assert "width" not in caption
    assert "cross-entropy" in caption
    run.units[:] = run.units[:1]
    run.units[0]["rows"][0]["train_error"] = 0
    assert not summaries.unfitted(run)


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"model": cc.models.MLP}, "10 classes, but the network 2"),
        ({"model": network}, "fails on inputs of"),
        ({"model": network()}, "a function that makes one"),
        ({"optimiser": "adam(lr=0.1)"}, "Give them there"),
        ({"loss": "hinge"}, "Unknown loss"),
        ({"loss": "mse", "size": 5000}, "has 4000 training images"),
        ({"dataset": colours(50)}, "no test split"),
    ],
)
def test_a_fault_shows_before_any_work(given, cause):
    with pytest.raises(ValueError, match=cause):
        Chapter({"preset": "smoke"} | given, "noise")


def test_a_frozen_part_keeps_its_weights_and_statistics():
    model = network()
    model[:3].requires_grad_(False)
    done = train(SHORT, colours(40), colours(9), recipe=replace(ADAM, factory=lambda: model))
    torch.testing.assert_close(done.model[:3].state_dict(), model[:3].state_dict(), rtol=0, atol=0)
    assert not torch.equal(done.model[4].weight, model[4].weight)


def test_cross_entropy_trains_a_softmax_head_as_it_trains_the_logits():
    data = colours(40), colours(9)
    with_softmax = replace(ADAM, factory=lambda: network().append(nn.Softmax(1)))
    found, expected = (train(SHORT, *data, recipe=recipe).log for recipe in (with_softmax, ADAM))
    assert found[-1] == pytest.approx(expected[-1], rel=1e-3)


def test_a_table_is_standardised_column_by_column():
    rows = torch.randn(40, 3) * torch.tensor([1, 10, 100]) + 5
    table = rows.numpy(), rows.argmax(1)
    recipe = Recipe(factory=lambda: nn.Linear(3, 3))
    done = train(replace(SHORT, size=None), table, table, recipe=recipe)
    torch.testing.assert_close(done.standardise(rows).std(0, correction=0), torch.ones(3))


def test_tokens_reach_the_network_as_they_are():
    tokens = torch.randint(3, (40, 1))
    recipe = replace(ADAM, factory=lambda: nn.Embedding(3, 3))
    pair = tokens, tokens[:, 0]
    done = train(Protocol(epochs=10, lr=0.3), pair, pair, recipe=recipe)
    assert done.final["test_error"] == 0


class ChannelsLast(nn.Sequential):
    def forward(self, x):
        return super().forward(x.movedim(3, 1))


def test_channels_last_are_standardised_and_augmented_as_channels_first_are():
    data = colours(40)
    recipe = replace(ADAM, augment=cc.transforms.Rotation(0, 20))
    expected = train(SHORT, data, data, recipe=recipe)
    pair = data.images.movedim(1, 3), data.labels
    found = train(
        SHORT, pair, pair, recipe=replace(recipe, factory=lambda: ChannelsLast(network()))
    )
    assert found.log[-1] == pytest.approx(expected.log[-1], rel=1e-3)


def test_an_ignored_label_is_refused():
    pair = torch.randn(40, 3), [-100] + [0, 1, 2] * 13
    with pytest.raises(ValueError, match="one is -100"):
        train(SHORT, pair, pair, recipe=Recipe(factory=lambda: nn.Linear(3, 3)))


def test_a_chapters_columns_mean_the_same_for_both_trainers():
    given = {"random_labels": 0, "epochs": 1, "size": 64}
    published, own = (
        resolve("noise", "smoke", given | choice).units()[0].run("cpu")[0]
        for choice in ({}, {"standardise": "mnist", "lr": 0.05})
    )
    for name in ("path_norm", "distance"):
        assert own[name] == pytest.approx(published[name], rel=1e-3), name
