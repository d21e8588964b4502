import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

import sealnet
from sealnet.torch import SealedLoss, SealedModule, convert

SGD = {"type": "sgd", "lr": 0.1, "momentum": 0.9}


def test_a_split_model_trains_as_the_whole_one(client):
    torch.manual_seed(0)
    whole = nn.Sequential(nn.Linear(5, 6), nn.Sequential(nn.Linear(6, 7), nn.Tanh()), nn.Linear(7, 3))
    body = copy.deepcopy(whole[0])
    optimizers = [torch.optim.SGD(part.parameters(), 0.1, 0.9) for part in (whole, body)]
    with (
        client.load(convert(whole[1], [6], optimizer=SGD), policy="split") as first,
        client.load(convert(whole[2], [7], loss="cross_entropy", optimizer=SGD), policy="split") as second,
    ):
        middle, head = SealedModule(first), SealedLoss(second)
        for rows in (8, 3, 1, 8, 5):
            x, y = torch.randn(rows, 5), torch.randint(3, (rows,))
            losses = [nn.functional.cross_entropy(whole(x), y), head(middle(body(x)), y)]
            torch.testing.assert_close(*losses)
            for loss, optimizer in zip(losses, optimizers):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            middle.update()
            head.update()
        torch.testing.assert_close(body.weight, whole[0].weight)
        with torch.no_grad():
            torch.testing.assert_close(head(middle(body(x)), y), nn.functional.cross_entropy(whole(x), y))


def test_a_head_learns_without_gradients_crossing(client):
    x, y = torch.eye(2), torch.tensor([0, 1])
    with client.load(convert(nn.Linear(2, 2), [2], loss="cross_entropy", optimizer=SGD)) as session:
        pytest.raises(sealnet.Forbidden, SealedModule, session)
        head = SealedLoss(session)
        for _ in range(30):
            head(x, y).backward()
            head.update()
        assert head.eval()(x, y) < 0.2


def test_a_pass_that_the_daemon_has_dropped_is_refused(client):
    with client.load(convert(nn.Linear(2, 2), [2]), policy="split") as session:
        sealed = SealedModule(session)
        first = sealed(torch.ones(1, 2))
        sealed(torch.zeros(1, 2))
        with pytest.raises(RuntimeError, match="latest training pass"):
            first.sum().backward()


def test_the_documented_conversion(run_documented):
    scope = run_documented("torch")
    assert scope["module"](scope["x"]).argmax(1).tolist() == scope["labels"].tolist()


def test_the_documented_split(run_documented):
    assert run_documented("split")["loss"] < 0.3


def test_the_resnet_example(state, pytestconfig):
    example = pytestconfig.rootpath.parents[1] / "examples/resnet18.py"
    environment = os.environ | {"SEALNET_STATE_DIR": str(state)}
    subprocess.run([sys.executable, example, "--short"], env=environment, check=True)
