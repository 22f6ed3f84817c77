"""A user's own module: what is quantized, from which data, and the report on what that costs."""

import copy
import logging

import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn, randn
from torch.export import Dim
from torch.utils.data import DataLoader, TensorDataset

import vkq
from support.programs import kernels, load, lower_folded, weight_bytes
from support.reference import relative_error
from vkq import recipes

pytestmark = pytest.mark.usefixtures("no_gradients")


def small_cnn():
    layers = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(512, 10)).eval()


def accuracy(logits, labels):
    return (logits.argmax(1) == labels).float().mean()


@pytest.fixture(scope="module")
def digits():
    """A trained CNN, whose first layer has one channel far larger than the rest, and its data."""
    images, labels = load_digits(return_X_y=True)
    images, labels = torch.tensor(images).float().view(-1, 1, 8, 8) / 16, torch.tensor(labels)
    train, test = torch.randperm(len(images)).split([1300, 497])
    model = small_cnn()
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    with torch.enable_grad():
        for batch in train.repeat(12).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    with torch.no_grad():  # the next layer undoes it, so the float answers stay
        channel = model[:2](images).amax((0, 2, 3)).argmax()
        model[0].weight[channel] *= 400
        model[0].bias[channel] *= 400
        model[2].weight[:, channel] /= 400
    return model, DataLoader(TensorDataset(images[test], labels[test]), 64)


def test_the_report_names_the_outlier_and_a_bound_brings_the_accuracy_back(digits, tmp_path):
    model, loader = digits
    images, labels = loader.dataset.tensors
    report = recipes.measure(model, "int8", loader, metric=accuracy, bound=0.005)
    assert report.float_score == pytest.approx(accuracy(model(images), labels).item())
    assert report.float_score > 0.97
    plain = recipes.quantize_static(model, loader)
    assert report.first_score == pytest.approx(accuracy(plain(images), labels).item())
    assert report.first_score < 0.94
    assert report.layers[0].name == "0"
    assert "6" not in report.schemes
    assert "int8 -> " in str(report).splitlines()[4]

    run = load(lower_folded(report.model, [images[:2]], [{0: Dim("batch", max=500)}]))
    assert accuracy(run(images)[0], labels) >= report.float_score - 0.005
    again = recipes.quantize_static(model, loader, schemes=report.schemes)
    assert torch.equal(again(images), report.model(images))
    report.save_plot(tmp_path / "costs.png")
    assert Image.open(tmp_path / "costs.png").convert("L").getextrema()[0] < 100


def test_a_small_int8_cnn_makes_a_small_file():
    x, sizes = randn(4, 1, 8, 8), [{0: Dim("batch", max=256)}]
    model = recipes.quantize_static(small_cnn(), [x])
    for_all, for_one = (vkq.export(model, (x,), sizes, gpus=g).buffer for g in (None, ["adreno"]))
    assert len(for_one) < len(for_all) <= 400_000
    assert relative_error(load(for_all)(x)[0], model(x)) < 0.02


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = nn.EmbeddingBag(100, 64, mode="mean")
        self.conv = nn.Conv1d(64, 64, 3, padding=1)
        self.spread = nn.ConvTranspose1d(64, 64, 2, 2, groups=2)
        self.gru = nn.GRU(64, 64, batch_first=True)
        self.cell = nn.LSTMCell(64, 64)
        self.head = nn.Linear(64, 32)

    def forward(self, tokens):
        x = self.bag(tokens.flatten(0, 1)).unflatten(0, tokens.shape[:2]).mT
        outputs, _ = self.gru(self.spread(self.conv(x).relu()).mT)
        return self.head(self.cell(outputs[:, -1])[0])


def test_every_kind_of_layer_is_quantized_and_stays_so_on_the_device():
    model, tokens = Mixed().eval(), torch.randint(100, (2, 5, 3))
    floats, count = model(tokens), sum(each.numel() for each in model.parameters())
    recipes.quantize(model, "8w")
    assert recipes.left_in_float(model) == {}
    assert 0 < relative_error(model(tokens), floats) < 0.01
    edge = lower_folded(vkq.make_exportable(model), [tokens])
    assert weight_bytes(edge) < 1.25 * count
    assert "dequantize" not in kernels(edge)
    assert relative_error(load(edge)(tokens)[0], model(tokens)) < 1e-5


def test_what_stays_in_float_is_reported_with_its_cause(capsys, monkeypatch):
    normed = nn.utils.parametrizations.weight_norm(nn.Linear(32, 32))
    model = nn.Sequential(
        nn.Linear(32, 32), normed, nn.Linear(1, 8), nn.Bilinear(4, 4, 2), nn.Linear(8, 8)
    )
    monkeypatch.setattr(logging.getLogger("vkq"), "handlers", [logging.StreamHandler()])
    recipes.quantize(model, "4w", schemes={"4": "float"})
    floats = recipes.left_in_float(model)
    causes = {"1": "weight norm", "2": "single weight", "3": "Bilinear", "4": "not asked for"}
    assert floats.keys() == causes.keys()
    assert all(cause in floats[name] for name, cause in causes.items())
    assert "3 (vkq quantizes no weight of a Bilinear)" in capsys.readouterr().err


def test_a_scheme_for_each_layer():
    model = nn.Sequential(nn.Linear(64, 64), nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)))
    floats = [each.weight.clone() for each in (model[0], *model[1])]
    with pytest.raises(ValueError, match="'tail' names no module"):
        recipes.quantize(model, "4w", schemes={"tail": "8w"})
    recipes.quantize(model, "4w", schemes={"0": "8w", "1.1": "float"})
    errors = map(relative_error, [each.weight for each in (model[0], *model[1])], floats)
    assert list(errors) == [pytest.approx(0.004, abs=0.002), pytest.approx(0.06, abs=0.02), 0]


def test_calibration_from_a_data_loader_and_from_a_generator():
    model, mixing = nn.Sequential(nn.Linear(64, 64)), randn(8, 64)
    x = randn(300, 8) @ mixing
    loader = DataLoader(TensorDataset(x, torch.zeros(300)), 64)

    def error(calibration):
        quantized = recipes.quantize(copy.deepcopy(model), "4w", calibration=calibration)
        return relative_error(quantized(x), model(x))

    assert error(loader) == error(each for each in x.split(64)) < 0.6 * error(None)
    with pytest.raises(ValueError, match="at least one batch"):
        error([])


@pytest.mark.parametrize("sizes", [(8, 8, 3), (8, 1), (1, 4)])
def test_static_int8_takes_batches_of_any_size(sizes):
    model, x = small_cnn(), randn(sum(sizes), 1, 8, 8)
    quantized = recipes.quantize_static(model, iter(x.split(sizes)))
    assert 0 < relative_error(quantized(x), model(x)) < 0.05


class Detector(nn.Module):
    class Decoder(nn.Module):
        def forward(self, offsets):
            return offsets * 300 + 320

    def __init__(self):
        super().__init__()
        self.body, self.boxes, self.classes = (
            nn.Conv2d(3, 8, 3),
            nn.Conv2d(8, 4, 1),
            nn.Conv2d(8, 2, 1),
        )
        self.decode = self.Decoder()

    def forward(self, x):
        features = self.body(x).relu()
        return torch.cat([self.decode(self.boxes(features)) + 1, self.classes(features)], 1)


@pytest.mark.parametrize(
    "asked",
    [
        {"filter_fn": lambda _, name: name != "boxes"},
        {"filter_fn": lambda _, name: name != "decode"},
        {"schemes": {"box*": "8w"}},
        {"schemes": {"boxes": "4w"}},
    ],
)
def test_boxes_stay_in_float_if_asked(asked):
    model, x = Detector().eval(), randn(4, 3, 20, 20)
    plain, spared = (recipes.quantize_static(model, [x], **each) for each in ({}, asked))
    errors = [(each(x) - model(x)).abs() for each in (plain, spared)]
    assert errors[1][:, :4].mean() < errors[0][:, :4].mean()
    assert errors[1][:, 4:].max() < 0.02 < errors[0][:, 4:].max()  # no scale is shared with boxes
    assert relative_error(load(lower_folded(spared, [x]))(x)[0], spared(x)) < 1e-3


def test_weights_are_widened_to_a_bound_and_the_original_stays():
    model, batches = Mixed().eval(), [torch.randint(100, (n, 5, 3)) for n in (8, 3)]
    model.head.weight[:, ::32] *= 8
    before = copy.deepcopy(model.state_dict())
    report = recipes.measure(model, "4w", iter(batches), bound=0.02)
    tokens = torch.cat(batches)
    assert report.score == pytest.approx(
        relative_error(report.model(tokens), model(tokens)), rel=1e-3
    )
    assert report.score <= 0.02 < report.first_score
    assert report.layers[0].name == "head"
    assert {each.name for each in report.layers if each.share > 0} == dict(
        model.named_children()
    ).keys()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    again = recipes.quantize(copy.deepcopy(model), "4w", schemes=report.schemes)
    assert torch.equal(again(tokens), report.model(tokens))

    exact = recipes.measure(model, "4w", batches, bound=0)
    assert set(exact.schemes.values()) == {"float"}
    assert exact.score < 1e-6  # PyTorch takes other kernels for weights that need no gradient


def test_a_metric_that_is_a_loss():
    model, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 4)), randn(50, 64)
    loss = nn.functional.mse_loss
    data = [(x, model(x) + 0.01)]
    report = recipes.measure(model, "3w", data, metric=loss, higher_is_better=False, bound=1e-5)
    assert report.first_score > report.float_score + 1e-5 >= loss(report.model(x), data[0][1])
    assert str(report).startswith("mse_loss: 0.0001 in float")


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(32, 32), nn.Linear(32, 32)
        self.register_buffer("mean", torch.zeros(32))

    def forward(self, x):
        self.mean.mul_(0.5).add_(self.first(x).mean(0))
        return self.last(self.mean + x)


@pytest.mark.parametrize("scheme", ["int8", "4w"])
def test_a_model_with_a_state_is_measured(scheme):
    model, batches = Smoother().eval(), [randn(4, 32), randn(3, 32)]
    report = recipes.measure(model, scheme, batches)
    assert {each.name for each in report.layers if each.share > 0} == {"first", "last"}
    assert not report.model.mean.requires_grad
    actual, expected = (torch.cat([each(x) for x in batches]) for each in (report.model, model))
    assert report.score == pytest.approx(relative_error(actual, expected), rel=1e-3)


@pytest.mark.parametrize("schemes", [{"0": "4w"}, {"3": "8w"}])
def test_a_batch_norm_follows_a_convolution_with_a_scheme_of_its_own(schemes):
    down = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()
    model = nn.Sequential(*down, nn.ConvTranspose2d(8, 4, 2, 2), nn.BatchNorm2d(4))
    x = randn(4, 3, 8, 8)
    model(x * 5)  # gives the norms their statistics
    quantized = recipes.quantize_static(model.eval(), [x], schemes=schemes)
    assert 0 < relative_error(quantized(x), model(x)) < 0.03
    assert relative_error(load(lower_folded(quantized, [x]))(x)[0], model(x)) < 0.03


class Tagger(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.first, self.last = nn.Linear(8, 32), nn.Linear(32, 3)
        self.recurrent = kind(32, 32, batch_first=True)

    def forward(self, x):
        return self.last(self.recurrent(self.first(x))[0])


@pytest.mark.parametrize(("kind", "schemes"), [(nn.LSTM, {}), (nn.GRU, {"recurrent": "8w"})])
def test_static_int8_takes_sequences_of_several_lengths(kind, schemes):
    model, batches = Tagger(kind).eval(), [randn(4, 5, 8), randn(3, 9, 8)]
    report = recipes.measure(model, "int8", batches, schemes=schemes)
    assert {each.name for each in report.layers if each.share > 0} == {"first", "last"}
    sizes = ({0: Dim("batch", max=4), 1: Dim("steps", max=20)},)
    run = load(vkq.export(report.model, (batches[0],), sizes).buffer)
    assert relative_error(run(batches[1])[0], model(batches[1])) < 0.03


def test_a_static_report_lists_just_the_weights_that_are_floats():
    encoder = nn.TransformerEncoderLayer(32, 2, 32, batch_first=True)
    model, data = nn.Sequential(nn.Embedding(9, 32), encoder), [torch.randint(9, (2, 5))]
    report = recipes.measure(model, "int8", data)
    assert report.model.get_parameter("0.weight").is_floating_point()
    assert report.left_in_float.keys() == {"0"}
    assert '"8w"' in report.left_in_float["0"]
    assert recipes.measure(model, "int8", data, schemes={"0": "8w"}).left_in_float == {}
