"""Real torch modules and tensors, from every entry point."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import bayeshap as bs

X = torch.randn(8, 3, generator=torch.Generator().manual_seed(0))


class Linear(nn.Linear):
    """Adds up its inputs with the weights 1, 2, 3, ..., and checks how it is called."""

    def __init__(self, width=3, dtype=torch.float32):
        super().__init__(width, 1, bias=False, dtype=dtype)
        self.weight.data = torch.arange(1, width + 1, dtype=dtype)[None]

    def forward(self, x):
        assert not torch.is_grad_enabled()
        return super().forward(x.flatten(1))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("zeros", [np.zeros(3), [0, 0, 0], torch.zeros(3, dtype=torch.float64)])
def test_the_model_gets_the_rows_dtype(dtype, zeros, tmp_path):
    net, row = Linear(dtype=dtype), torch.tensor([[0.5, -1, 2]], dtype=dtype, requires_grad=True)
    for model in (net, lambda x: net(x)):
        with warnings.catch_warnings(action="error"):
            result = bs.explain(model, row, zeros)
        np.testing.assert_allclose(result.values, [[0.5, -2, 6]])
    result.save(tmp_path / "row")
    table = bs.load(tmp_path / "row")._record.problem.table
    assert table.assemble([table.rows]).dtype == dtype


def test_a_baseline_that_the_rows_dtype_does_not_hold_is_rounded_with_a_warning():
    with pytest.warns(UserWarning, match="background were rounded to the dtype of X, float32"):
        result = bs.explain(Linear(), X[:1], np.full(3, 0.1))
    np.testing.assert_allclose(result.values, (X[:1].numpy() - 0.1) * [1, 2, 3], atol=1e-5)


def test_token_ids_stay_whole():
    net = nn.Sequential(nn.Embedding.from_pretrained(torch.arange(9.0)[:, None]), Linear())
    for row in (torch.tensor([[4, 7, 2]]), [4, 7, 2]):
        np.testing.assert_allclose(bs.explain(net, row, torch.zeros(3).long()).values, [[4, 14, 6]])
    assert bs.explain(net, torch.tensor([4, 7, 2]), torch.zeros(3)).predictions == 24


@pytest.mark.parametrize("wrap", [torch.as_tensor, np.asarray, pd.DataFrame])
def test_every_entry_point(wrap):
    cells = X.numpy() if wrap is torch.as_tensor else X.double().numpy()
    rows, y, net = wrap(cells), X.sum(axis=1), Linear()

    def plain(x):
        return x @ [1, 2, 3]

    for explain in (
        lambda model, x: bs.explain(model, x, x),
        lambda model, x: bs.Explainer(model, x).explain(x),
        lambda model, x: bs.explain_loss(model, x, y, x, loss="squared"),
        lambda model, x: bs.explain_global(model, x, y, background=x, loss="squared"),
    ):
        with warnings.catch_warnings(action="ignore"):
            found, expected = explain(net, rows), explain(plain, cells)
        np.testing.assert_allclose(found.values, expected.values, atol=1e-3)


def test_games_images_and_series(tmp_path):
    np.testing.assert_allclose(bs.explain_game(Linear(), 3).values, [1, 2, 3])
    net = Linear(4, torch.bfloat16)
    for model, image in ((lambda x: net(x), torch.ones(2, 2).bfloat16()), (net, np.ones((2, 2)))):
        bs.explain_image(model, image, grid=2, fill=0, budget=14).save(tmp_path / "image")
        result = bs.load(tmp_path / "image").refine(model, budget=100)
        np.testing.assert_allclose(result.values, [1, 2, 3, 4])
    series = bs.explain(Linear(4), torch.ones(1, 2, 2), np.zeros((2, 2)), axis=1)
    np.testing.assert_allclose(series.values, [[3, 7]])


def test_batches_go_to_the_modules_device():
    class Elsewhere(nn.Linear):
        def forward(self, x):
            return torch.full((len(x),), float(x.device.type == "meta"))

    for rows in (X, X.numpy()):
        assert bs.explain(Elsewhere(3, 1, device="meta"), rows[:1], rows).predictions == 1


def test_models_that_take_numpy_or_differentiate_inside():
    def slope(x):
        return torch.autograd.grad((x.requires_grad_() ** 2).sum(), x)[0].sum(axis=1)

    np.testing.assert_allclose(bs.explain(slope, X[:1], torch.zeros(3)).values, 2 * X[:1], 1e-5)
    image = bs.explain_image(lambda x: torch.from_numpy(x).sum((1, 2)), torch.eye(2), fill=0)
    np.testing.assert_allclose(image.values, [1, 0, 0, 1])


@pytest.mark.parametrize("layer", [nn.Dropout(0.5), nn.BatchNorm1d(3)])
def test_training_mode_is_refused_before_any_call(layer):
    net, calls = nn.Sequential(layer, Linear()).train(), []
    net.register_forward_pre_hook(lambda *_: calls.append(1))
    for call in (
        lambda: bs.explain(net, X[:1], X),
        lambda: bs.explain(net.forward, X[:1], X),
        lambda: bs.explain_game(net, 3),
        lambda: bs.explain_image(net, X[:1]),
        lambda: bs.explain_loss(net, X, X[:, 0], X),
    ):
        with pytest.raises(ValueError, match=r"training mode.*eval\(\).*noisy=True"):
            call()
    assert not calls
    assert bs.explain(net.eval(), X[:1], X).stop_reason == "exact"


def test_monte_carlo_dropout_with_noisy():
    torch.manual_seed(0)
    net = nn.Sequential(nn.Dropout(0.5), Linear())
    result = bs.explain(net, X[:1], X, noisy=True, budget=1000).refine(net, budget=2000)
    lower, upper = result.interval(0.9999)
    expected = ((X[:1] - X.mean(axis=0)) * torch.tensor([1, 2, 3])).numpy()
    assert ((lower < expected) & (expected < upper)).all()


def test_rows_labels_and_weights_in_bfloat16_with_gradients():
    net, rows = Linear(dtype=torch.bfloat16), X.round().bfloat16().requires_grad_()
    whole = bs.explain(net, rows[:2], rows)
    listed = bs.explain(lambda x: net(x), list(rows[:2]), list(rows))
    np.testing.assert_array_equal(listed.values, whole.values)
    weighted = bs.explain(net, rows[:2], rows, background_weights=0 * rows[:, 0] + 1)
    np.testing.assert_array_equal(weighted.values, whole.values)
    loss = bs.explain_loss(net, rows[:2], net.weight[0, :2], rows, loss="squared")
    np.testing.assert_allclose(loss.predictions, -((whole.predictions - [1, 2]) ** 2))


@pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")
def test_a_module_that_reads_a_frame_by_name_gets_the_frame():
    class ByName(nn.Module):
        def forward(self, frame):
            return torch.tensor(frame["sun"].to_numpy())

    frame = pd.DataFrame({"sun": [3.0, 1.0], "rain": [1.0, 0.0]})
    np.testing.assert_allclose(bs.explain(ByName(), frame[:1], frame[1:]).values, [[2, 0]])


def test_a_module_s_own_gradient_narrows_the_intervals_of_a_large_network(tmp_path):
    torch.manual_seed(0)
    layers = nn.Linear(10, 2), nn.Tanh(), nn.Linear(2, 1024), nn.Linear(1024, 1024)
    net = nn.Sequential(*layers, nn.Linear(1024, 3), nn.Softmax(dim=1))
    layers[0].weight.data *= 3
    rows = np.random.default_rng(0).normal(size=(400, 10))
    options = {"output": 2, "link": "log", "budget": 4000}
    plain = bs.explain(net, rows[:1], rows, **options)
    aided = bs.explain(net, rows[:1], rows, gradient=True, **options)
    assert (aided.std**2).sum() < (plain.std**2).sum() / 2
    assert (abs(aided.values - plain.values) < 5 * np.hypot(aided.std, plain.std)).all()
    aided.save(tmp_path / "aided")
    refined = bs.load(tmp_path / "aided").refine(net, budget=5000, gradient=True)
    assert refined.n_evaluations > aided.n_evaluations


def test_a_small_network_goes_without_its_gradient():
    with pytest.warns(UserWarning, match="larger budget"):
        result = bs.explain(Linear(), X[:1], X, gradient=True)
    np.testing.assert_array_equal(result.values, bs.explain(Linear(), X[:1], X).values)
    with pytest.raises(TypeError, match="torch module"):
        bs.explain(lambda x: x.sum(1), X[:1], X, gradient=True)
