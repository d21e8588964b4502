"""Datasets, jobs and the accountant."""

import threading

import numpy as np
import pytest

import sealnet
from sealnet import _transport

NETWORK = {"input": [2], "optimizer": {"lr": 0.5}}
LAYERS = [{"type": "dense", "outputs": 2}, {"type": "softmax"}]
X = np.random.default_rng(0).normal(size=(200, 2))
Y = X[:, 0] > X[:, 1]
ENDLESS = 10**8


def filled(client, **terms):
    dataset = client.create_dataset(**terms)
    dataset.append(X, Y)
    dataset.close()
    return dataset


def test_the_documented_run_is_charged_its_plan(run_documented, client):
    scope = run_documented("private", "private-training.md")
    plan, result = scope["plan"], scope["result"]
    assert (result.state, result.step, plan.steps) == ("done", 50, 50)
    assert result.noise == pytest.approx(plan.noise, rel=1e-6)
    assert 1.49 < result.epsilon <= 1.5 < plan.epsilon_rdp
    info = client.dataset(scope["dataset"].id).info()
    assert (info.name, info.spent, info.about) == ("visits", result.epsilon, {"classes": ["well", "ill"]})
    with client.load("visits.age") as session:
        assert session.evaluate(X[:64], Y[:64])["correct"] > 55


def test_an_interrupted_append_is_finished_without_doubles(client):
    def stop(sent, total):
        raise KeyboardInterrupt

    dataset, counts = client.create_dataset(), []
    with pytest.raises(KeyboardInterrupt):
        dataset.append(X, Y, piece_bytes=16 * 70, progress=stop)
    assert dataset.append(X, Y, at=0, piece_bytes=16 * 70, progress=lambda *both: counts.append(both)) == 200
    assert counts == [(140, 200), (200, 200)]
    for arguments in [{"labels": Y, "at": 201}, {"labels": Y[:5]}, {}]:
        with pytest.raises(ValueError):
            dataset.append(X, **arguments)
    assert [item.rows for item in client.datasets() if item.id == dataset.id] == [200]
    dataset.delete()
    with pytest.raises(sealnet.NotFound):
        dataset.info()


def test_lost_replies_add_and_charge_once(client, monkeypatch):
    exchange, lost = _transport._exchange, set()

    def lose_first_reply(endpoint, connection, request):
        reply = exchange(endpoint, connection, request)
        if request.path.endswith(("/rows", "/jobs")) and request.method == "POST" and request not in lost:
            lost.add(request)
            raise sealnet.TransportError("lost", "connection_lost")
        return reply

    monkeypatch.setattr(_transport, "_exchange", lose_first_reply)
    dataset = filled(client, epsilon=5)
    with client.create(NETWORK, LAYERS) as session:
        session.start_job(dataset, steps=3, clip=1, epsilon=1).wait()
    assert (len(lost), dataset.info().rows, len(dataset.jobs())) == (2, 200, 1)


def test_another_writers_piece_is_not_taken_for_ours(client):
    dataset = client.create_dataset()
    with pytest.raises(sealnet.Conflict):
        dataset.append(X, Y, piece_bytes=16 * 100, progress=lambda *_: dataset.append(X[:100], Y[:100]))


def test_a_reader_is_held_to_its_cap(client, state):
    key = client.create_key("reader")
    dataset = filled(client, epsilon=5, readers={key["id"]: 1})
    with (
        sealnet.Client(state_dir=state, token=key["token"]) as reader,
        reader.create(NETWORK, LAYERS) as session,
    ):
        with pytest.raises(sealnet.Forbidden):
            session.start_job(dataset.id, steps=2, clip=1, epsilon=2)
        assert dataset.set_readers([key["id"]]).readers[0]["epsilon"] is None
        job = session.start_job(dataset.id, steps=2, clip=1, epsilon=2)
        assert job.wait().step == 2
    assert job.id in [status.id for status in client.jobs()]


def test_an_exception_keeps_the_session_of_an_unsaved_job(client):
    with pytest.warns(UserWarning, match="is kept"), pytest.raises(TimeoutError):  # noqa: SIM117
        with client.create(NETWORK, LAYERS) as session:
            job = session.start_job(filled(client), steps=ENDLESS)
            job.wait(timeout=0.05)
    stopped = job.cancel()
    assert (stopped.state, stopped.step) == ("cancelled", session.describe()["step"])
    with pytest.raises(sealnet.JobStopped, match="cancelled"):
        job.wait()
    session.delete()


def test_waiting_outlasts_a_restart(tmp_path, start_daemon):
    first = start_daemon(tmp_path / "state")
    with sealnet.Client(state_dir=tmp_path / "state", retries=0) as client:
        job = client.create(NETWORK, LAYERS).start_job(filled(client), steps=ENDLESS)
        first.terminate()
        first.wait()
        with pytest.raises(sealnet.Error):
            job.wait(outage=0)
        restart = threading.Timer(0.1, start_daemon, [tmp_path / "state"])
        restart.start()
        with pytest.raises(sealnet.JobStopped, match="cancelled"):
            job.wait(lambda status: job.cancel(), timeout=60)
        restart.join()
