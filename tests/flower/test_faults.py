"""The strategy and the client app on real daemons, through a quick grid that can misbehave."""

import json
import shutil
import tomllib

import numpy as np
import pytest
import sealnet
import tomli_w
from app.server import SPEC
from deploy.__main__ import parse_arguments
from deploy.layout import Layout
from deploy.local import Federation
from flwr.app import ArrayRecord, ConfigRecord, Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from sealnet.flower import RoundFailed, SealedFedAvg, Site, _messages, client_app

ROWS_EACH = 64


class DirectGrid:
    """Calls the client app for each node. `meddle` may change a reply, or give None to lose it."""

    def __init__(self, folders, meddle=lambda node, reply: reply):
        self.folders, self.meddle = dict(enumerate(folders, 1)), meddle
        self.asked, self.replies = [], []

    def get_node_ids(self):
        return list(self.folders)

    def push_messages(self, messages):
        for message in messages:
            node = message.metadata.dst_node_id
            self.asked.append(node)
            message.metadata.__dict__["_message_id"] = str(len(self.asked))
            context = Context(1, node, {"sealnet-site": str(self.folders[node])}, RecordDict(), {})
            if reply := self.meddle(node, client_app(message, context)):
                self.replies.append(reply)
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, _ids):
        replies, self.replies = self.replies, []
        return replies


@pytest.fixture(autouse=True)
def quick_flower(monkeypatch):
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    monkeypatch.setattr(_messages, "POLL_SECONDS", 0.01)


def running(folder, **choices):
    federation = Federation.create(Layout(folder, sites=3, min_sites=2, rows=3 * ROWS_EACH, **choices))
    try:
        federation.start_daemons()
        yield federation
    finally:
        federation.down()


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("faults"), tls=True)


@pytest.fixture
def budgeted(tmp_path_factory):
    yield from running(tmp_path_factory.mktemp("budgeted"), epsilon=8)


@pytest.fixture
def sites(federation, tmp_path):
    """Copies of the sites' folders, for a test to change."""
    layout = federation.layout
    return [shutil.copytree(layout.node(site), tmp_path / site) for site in layout.site_names]


def new_hub(federation, **changes):
    policy = json.loads((federation.layout.server / "policy.json").read_bytes())
    return federation.aggregator().create(**SPEC, policy=policy | changes)


@pytest.fixture
def hub(federation):
    with new_hub(federation) as session:
        yield session


def train(hub, grid, rounds=1, attempts=2, **config):
    strategy = SealedFedAvg(hub, attempts=attempts, pause=0)
    result = strategy.start(grid, num_rounds=rounds, timeout=0.5, train_config=ConfigRecord(config))
    return {number: dict(metrics) for number, metrics in result.train_metrics_clientapp.items()}


def edit(folder, **changes):
    path = folder / "site.toml"
    settings = tomllib.loads(path.read_text()) | changes
    path.write_text(tomli_w.dumps({name: value for name, value in settings.items() if value is not None}))


def jobs(folder):
    with Site(folder).client as client:
        return client.jobs()


def flip_a_bit(reply):
    file = bytearray(_messages.sealed_file(reply))
    file[-100] ^= 1
    reply.content["arrays"] = _messages.to_arrays(bytes(file))


def drop_the_file(reply):
    reply.content["arrays"] = ArrayRecord()


@pytest.mark.parametrize("spoil", [flip_a_bit, drop_the_file])
def test_a_round_goes_on_without_a_refused_contribution(hub, sites, spoil):
    grid = DirectGrid(sites, lambda node, reply: (node == 1 and spoil(reply)) or reply)
    assert train(hub, grid) == {1: {"sites": 2, "failures": 1, "num-examples": 2 * ROWS_EACH}}


def test_a_site_whose_reply_was_lost_is_asked_again_and_trains_once(hub, sites):
    before = len(jobs(sites[1]))
    grid = DirectGrid(sites[:2], lambda node, reply: None if grid.asked == [1, 2] else reply)
    assert train(hub, grid)[1]["failures"] == 0
    assert grid.asked == [1, 2, 2] and len(jobs(sites[1])) == before + 1


def test_a_site_keeps_one_session(hub, sites):
    with Site(sites[0]).client as client:
        before = len(client.sessions())
        assert list(train(hub, DirectGrid(sites), rounds=3)) == [1, 2, 3]
        assert len(client.sessions()) == before + 1


def test_a_new_run_takes_up_a_round_that_had_too_few_sites(hub, sites):
    with pytest.raises(RoundFailed, match="round 1 has 1 of the 2 sites it needs; node 2: no reply in time"):
        train(hub, DirectGrid(sites[:2], lambda node, reply: reply if node == 1 else None))
    assert train(hub, DirectGrid(sites[:2]))[1] == {"sites": 2, "failures": 0, "num-examples": 2 * ROWS_EACH}
    assert train(hub, DirectGrid(sites)) == {}


def test_two_nodes_of_one_site_count_once(hub, sites):
    with pytest.raises(RoundFailed, match="has 1 of the 2"):
        train(hub, DirectGrid([sites[0], sites[0]]))


@pytest.mark.parametrize("call", ["add_contribution", "average"])
def test_a_lost_reply_of_the_aggregator_changes_nothing(hub, sites, monkeypatch, call):
    real = getattr(hub, call)

    def lose_reply(*arguments):
        monkeypatch.setattr(hub, call, real)
        real(*arguments)
        raise sealnet.TransportError("no reply", "connection_lost")

    monkeypatch.setattr(hub, call, lose_reply)
    assert train(hub, DirectGrid(sites)) == {1: {"sites": 3, "failures": 0, "num-examples": 3 * ROWS_EACH}}
    assert hub.describe()["federation"]["round"] == 1


def test_a_site_trains_on_no_model_that_it_does_not_accept(federation, sites):
    before = len(jobs(sites[0]))
    with new_hub(federation, profile="open") as hub, pytest.raises(RoundFailed, match="model_not_accepted"):
        train(hub, DirectGrid(sites))
    assert len(jobs(sites[0])) == before


@pytest.mark.parametrize(
    ("about", "named", "field"),
    [
        ({"classes": ["well", "ill"]}, {"classes": ["ill", "well"]}, "classes"),
        ({"classes": ["ill", "well"]}, {}, "classes"),
        ({"data": {"columns": ["b", "a"]}}, {"data": {"columns": ["a", "b"]}}, "data.columns"),
        ({"data": {"columns": ["a", "b"]}}, {}, "data.columns"),
        ({"data": {"target_scaling": {"mean": [3], "std": [2]}}}, {}, "data.target_scaling"),
    ],
)
def test_a_site_trains_only_rows_that_mean_what_the_model_says(federation, sites, about, named, field):
    policy = json.loads((federation.layout.server / "policy.json").read_bytes())
    layers = [{"type": "dense", "outputs": 2}, {"type": "softmax"}]

    def model(fields):
        with federation.aggregator().create(
            {"input": [2], "batch": 2} | fields, layers, policy=policy
        ) as hub:
            return hub.save_model()

    with Site(sites[0]).client as client:
        dataset = client.create_dataset(about=about)
        dataset.append(np.eye(2, dtype=np.float32), [0, 0])
        edit(sites[0], dataset=dataset.close().id)
        before = len(client.sessions())
        with pytest.raises(sealnet.BadRequest) as refusal:
            Site(sites[0]).contribute(model(named), {})
        assert (refusal.value.code, refusal.value.field) == ("dataset_mismatch", field)
        assert not dataset.jobs() and len(client.sessions()) == before
        assert Site(sites[0]).contribute(model(about), {})[1] == 2


def test_the_server_chooses_only_what_a_site_leaves_open(hub, sites):
    edit(sites[0], job={"steps": 3})
    meddling = {"dataset": "other", "url": "http://127.0.0.1:1", "clip": 1, "noise": 0, "accepts": ""}
    train(hub, DirectGrid(sites), epochs=2, batch=16, **meddling)
    chosen = [(job.steps, job.batch, job.noise) for job in (jobs(site)[-1] for site in sites[:2])]
    assert chosen == [(3, 16, None), (2 * ROWS_EACH // 16, 16, None)]


def test_sites_train_within_their_budgets(budgeted):
    sites = [budgeted.layout.node(site) for site in budgeted.layout.site_names]
    hub = new_hub(budgeted)
    with pytest.raises(RoundFailed, match="budget_spent"):
        train(hub, DirectGrid(sites), rounds=100, batch=16)
    described = hub.describe()
    assert len(described["privacy"]["jobs"]) == len(sites) * described["federation"]["round"] > 0
    edit(sites[0], job={})
    with pytest.raises(RoundFailed, match="needs_dp"):
        train(new_hub(budgeted), DirectGrid(sites))


def test_the_server_learns_a_failures_code_and_no_more(hub, sites):
    for site in sites:
        (site / "token").unlink()
    with pytest.raises(RoundFailed, match="not_configured") as failure:
        train(hub, DirectGrid(sites))
    assert "token" not in str(failure.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"accepts": None}, "accepts is missing"),
        ({"accept": {}}, "accept is not one of"),
        ({"dataset": 7}, "dataset has the wrong type"),
        ({"job": {"epsilom": 1}}, "job.epsilom is not one of"),
        ({"daemon": {"token_file": "absent"}}, "cannot read .*absent"),
    ],
)
def test_a_wrong_setting_is_named(sites, changes, message):
    edit(sites[0], **changes)
    with pytest.raises(sealnet.NotConfigured, match=message):
        Site(sites[0])


@pytest.mark.parametrize("pasted", [" {}\t", "\ufeff{}\r\n", "\u00a0{}\u200b "])
def test_a_site_reads_pasted_keys(federation, hub, sites, pasted):
    policy = hub.describe()["policy"]
    accepts = tomllib.loads((sites[0] / "site.toml").read_text())["accepts"] | {
        "aggregator": pasted.format(policy["federation"]["aggregator"]),
        "recipients": [pasted.format(key) for key in policy["recipients"]],
        "sites": [pasted.format(key) for key in policy["federation"]["sites"]],
    }
    edit(sites[0], accepts=accepts, signers=[pasted.format(federation.aggregator().info()["signer"])])
    assert Site(sites[0]).contribute(hub.save_model(), {})[1] == ROWS_EACH


def test_a_session_without_a_federation_is_refused(federation):
    with federation.aggregator().create(**SPEC) as session:
        with pytest.raises(sealnet.NotConfigured, match="no federation"):
            SealedFedAvg(session)


def test_an_owners_key_is_checked_before_anything_is_set_up(federation, tmp_path, monkeypatch, capsys):
    def owner(text):
        monkeypatch.setattr("sys.argv", ["deploy", "up", str(tmp_path), "--owner", text])
        return parse_arguments()[1].owner

    keys = federation.aggregator().info()
    assert owner(f" {keys['recipient'].upper()}\n") == keys["recipient"]
    for wrong in ("", keys["recipient"][:-1], keys["signer"]):
        with pytest.raises(SystemExit):
            owner(wrong)
        assert "sealnet whoami" in capsys.readouterr().err
