import copy
import random

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import sealnet
from sealnet.torch import SealedModule, Unsupported, convert, load_into

SHAPE = (4, 7, 6)
SGD = {"type": "sgd", "lr": 0.1, "momentum": 0}


class Wired(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(size=3, **others):
    return nn.Conv2d(4, 4, size, padding="same", **others)


def excite(x, a, b):
    rows, channels, _, _ = x.size()
    return x * b(a(F.adaptive_avg_pool2d(x, 1).view(rows, channels)).relu()).sigmoid().view(rows, -1, 1, 1)


def in_place(x, a):
    y = a(x)
    view = y.view_as(x)
    y.relu_()
    return view * x


def excitation():
    return Wired(excite, nn.Linear(4, 2), nn.Linear(2, 4))


def block(*inner):
    return Wired(lambda x, body: F.relu(x + body(x)), nn.Sequential(*inner))


torch.manual_seed(0)
ACTIVATIONS = "ReLU ReLU6 LeakyReLU ELU SELU Sigmoid SiLU GELU Tanh Hardtanh Hardswish Hardsigmoid Identity"
FUNCTIONS = "relu relu6 leaky_relu elu selu sigmoid silu gelu tanh hardtanh hardswish"
CASES = {
    "conv": nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2),
    "same": conv(4, bias=False),
    "deconv": nn.Sequential(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, 2), nn.BatchNorm2d(6), nn.SiLU()),
    "dense": nn.Sequential(nn.Flatten(), nn.Tanh(), nn.Linear(168, 5), nn.BatchNorm1d(5), nn.ReLU(True)),
    "norms": nn.Sequential(nn.BatchNorm2d(4, 0.1, 0.3), nn.GroupNorm(2, 4), nn.GroupNorm(1, 4, affine=False)),
    "frozen": nn.Sequential(conv().requires_grad_(False), nn.BatchNorm2d(4)),
    "ceil max": nn.MaxPool2d(3, 2, 1, ceil_mode=True),
    "ceil avg": nn.AvgPool2d(2, ceil_mode=True),
    "padded ceil avg": nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "uncounted avg": nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    "divisor": nn.AvgPool2d(2, divisor_override=3),
    "adaptive": nn.Sequential(nn.AdaptiveAvgPool2d((3, 2)), nn.AdaptiveMaxPool2d(1)),
    "functional": Wired(lambda x, a: F.avg_pool2d(F.max_pool2d(F.conv2d(x, a.weight), 2), 2), conv()),
    "reductions": Wired(
        lambda x: x.amax((2, 3), keepdim=True) * x - x.mean((-2, -1))[:, :, None, None].expand_as(x)
    ),
    "arithmetic": Wired(lambda x, a, b: (a(x) - b(x)) / (x.sigmoid() + 1) * x, conv(), conv()),
    "constants": Wired(lambda x: -(2 - x * 3) / torch.tensor([1, 2, 3, 4.0]).view(4, 1, 1) - 1),
    "inception": Wired(lambda x, a, b: torch.cat([a(x), x, b(F.max_pool2d(x, 3, 1, 1))], 1), conv(), conv(1)),
    "many joined": Wired(lambda x: torch.cat([x, x.tanh()] * 20, dim=1)),
    "excited block": block(conv(), nn.BatchNorm2d(4), excitation()),
    "deep blocks": block(block(block(block(block(block(block(block(conv())))))))),
    "in place": Wired(in_place, conv()),
    "methods": Wired(lambda x: x.clamp(0, 6).tanh().add(x.relu()).mul(torch.sigmoid(x)).flatten(1)),
    "slope": nn.LeakyReLU(0.2),
    **{name: nn.Sequential(conv(), getattr(nn, name)()) for name in ACTIVATIONS.split()},
    **{name: Wired(lambda x, name=name: getattr(F, name)(x)) for name in FUNCTIONS.split()},
}


def assert_same(client, module):
    """In inference, in training, in the input's gradient, and in every tensor after an update."""
    torch.manual_seed(1)
    x = (2 * torch.randn(8, *SHAPE)).requires_grad_()
    module(x + 1)  # moves the running figures off their defaults
    model, returned = convert(module, SHAPE, optimizer=SGD), copy.deepcopy(module)
    assert module.training
    with client.load(model, policy="open") as session:
        results, sealed = [], SealedModule(session)
        for one in (module, sealed):
            with torch.no_grad():
                inferred = one.eval()(x).flatten(1)
            trained, x.grad = one.train()(x).flatten(1), None
            (trained * torch.arange(trained.numel()).view_as(trained).cos()).mean().backward()
            results.append((inferred, trained, x.grad * trained.numel()))
        torch.testing.assert_close(*results, atol=2e-4, rtol=1e-3)
        sealed.update()
        load_into(returned, sealnet.Model(model.network, model.layers, session.get_weights()))
    if parameters := list(module.parameters()):
        torch.optim.SGD(parameters, SGD["lr"]).step()
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            torch.testing.assert_close(returned.state_dict()[name], tensor, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_it_runs_and_trains_as_pytorch_does(client, name):
    assert_same(client, CASES[name])


@pytest.mark.parametrize("seed", range(25))
def test_random_graphs(client, seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)
    unary = [conv, nn.Tanh, excitation, lambda: nn.Sequential(conv(1), nn.BatchNorm2d(4))]
    parts = [choose.choice(unary)() for _ in range(8)]
    joins = [choose.choice([torch.add, torch.add, torch.sub, None, None]) for _ in parts]
    sources = [[choose.randint(max(0, i - 2), i) for _ in "ab"] for i in range(len(parts))]

    def run(x, *parts):
        values = [x]
        for part, join, (a, b) in zip(parts, joins, sources):
            values.append(join(part(values[a]), values[b]) if join else part(values[a]))
        return values[-1]

    live = {len(parts)}  # PyTorch would also move the running figures of a part that nothing reads
    for i in reversed(range(len(parts))):
        if i + 1 in live:
            live.update(sources[i][: 2 if joins[i] else 1])
        else:
            parts[i] = nn.Identity()
    assert_same(client, Wired(run, *parts))


def test_a_block_folds_into_one_residual():
    module = block(conv(), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(0.25), conv())
    [layer] = convert(module, SHAPE).layers
    first, dropout, _ = layer["layers"]
    assert (layer["type"], layer["activation"], first["activation"]) == ("residual", "relu", "relu")
    assert first["batchnorm"] and dropout == {"type": "dropout", "probability": 0.25}


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(conv(), nn.Sequential(nn.PReLU())), "PReLU at 1.0: sealnet has no such"),
        (nn.Sequential(nn.ReLU(), Wired(lambda x: x.exp())), r"exp \(node exp\) in 1.forward"),
        (conv(padding_mode="reflect"), "padding_mode"),
        (nn.Linear(6, 2), "flattened"),
        (nn.AdaptiveAvgPool2d(5), "uneven"),
        (nn.Sequential(nn.Flatten(), nn.BatchNorm1d(168)), "reshaped image"),
        (Wired(lambda x, a: a(a(x)), conv()), "used twice"),
        (Wired(lambda x: x.view(-1, 4, 6, 7)), "not reshaped"),
        (Wired(lambda x: torch.cat([x, x], 2)), "channels"),
        (Wired(lambda x: torch.add(x, x, alpha=2)), "alpha"),
        (Wired(lambda x: (x, x)), "one tensor"),
        (Wired(lambda x: x if x.sum() > 0 else -x), "cannot trace"),
    ],
)
def test_what_we_lack_is_named(module, message):
    with pytest.raises(Unsupported, match=message):
        convert(module, SHAPE)


def test_a_model_that_does_not_fit_changes_nothing():
    module = nn.Sequential(conv(), conv())
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(ValueError, match=r"1.weight is \[4, 4, 1, 1\] in the model"):
        load_into(module, convert(nn.Sequential(conv(), conv(1)), SHAPE))
    torch.testing.assert_close(module.state_dict(), before)
