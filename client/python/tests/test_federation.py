from contextlib import ExitStack

import numpy as np
import pytest
from conftest import running_daemon

import sealnet

NETWORK = {"input": [4], "batch": 8, "optimizer": {"type": "sgd", "lr": 0.5}}
LAYERS = [{"type": "dense", "outputs": 3, "batchnorm": True}, {"type": "softmax"}]
RANDOM = np.random.default_rng(1)
X, Y = RANDOM.normal(size=(8, 4)), RANDOM.integers(3, size=8)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    states = [tmp_path_factory.mktemp("site") / "state" for _ in range(2)]
    with ExitStack() as stack:
        for state in states:
            stack.enter_context(running_daemon(state))
        yield [stack.enter_context(sealnet.Client(state_dir=state)) for state in states]


@pytest.fixture
def policy(client, sites):
    keys = [site.info() for site in sites]
    federation = {
        "aggregator": client.info()["recipient"],
        "sites": [k["signer"] for k in keys],
        "min_sites": 2,
    }
    return {"profile": "open", "recipients": [k["recipient"] for k in keys], "federation": federation}


@pytest.fixture
def accepts(policy):
    return policy["federation"] | {"recipients": policy["recipients"], "plain_weights": True}


def refusal(call, *arguments, **options):
    error = pytest.raises(sealnet.Refused, call, *arguments, **options).value
    return error.status, error.code


def test_two_rounds_give_the_weighted_mean(client, sites, policy, accepts, tmp_path):
    with client.create(NETWORK, LAYERS, policy=policy) as hub:
        for number in (1, 2):
            model = hub.save_model()
            with sites[0].load(model, accepts=accepts) as big, sites[1].load(model, accepts=accepts) as small:
                big.step(X[:6], Y[:6])
                small.step(X[6:], Y[6:])
                assert big.describe()["federation"] == {"round": number - 1, "rows": 6, "sites": 0}
                assert big.contribution(tmp_path / "big.age") == (tmp_path / "big.age").read_bytes()
                assert hub.add_contribution(tmp_path / "big.age") == 1
                assert hub.add_contribution(small.contribution()) == 2
                assert hub.average() == number
                first, second = big.get_weights(), small.get_weights()
            for name, mean in hub.get_weights().items():
                np.testing.assert_allclose(mean, 0.75 * first[name] + 0.25 * second[name], atol=1e-5)


def test_each_refusal_has_its_code(client, sites, policy):
    with client.create(NETWORK, LAYERS, policy=policy) as hub, sites[0].load(hub.save_model()) as site:
        assert refusal(site.contribution) == (409, "nothing_trained")
        site.step(X, Y)
        contribution = site.contribution()
        assert refusal(site.add_contribution, contribution) == (403, "not_the_aggregator")
        assert refusal(hub.add_contribution, contribution[:-1]) == (400, "bad_contribution")
        assert refusal(client.load, contribution)[0] == 400
        assert hub.add_contribution(contribution) == 1
        assert refusal(hub.add_contribution, contribution) == (409, "already_contributed")
        assert refusal(hub.average) == (409, "too_few_sites")


def test_a_model_that_is_not_accepted_leaves_no_session(client, sites, policy, accepts):
    with client.create(NETWORK, LAYERS, policy=policy) as hub:
        narrower = accepts | {"recipients": policy["recipients"][:1]}
        error = pytest.raises(sealnet.Forbidden, sites[0].load, hub.save_model(), accepts=narrower).value
    assert (error.code, error.field) == ("model_not_accepted", "accepts.recipients")
    assert sites[0].sessions() == []


def test_a_private_job_is_stated_by_its_site(client, sites, policy):
    layers = [{"type": "dense", "outputs": 3}, {"type": "softmax"}]
    with client.create(NETWORK, layers, policy=policy) as hub:
        model = hub.save_model()
        for site in sites:
            dataset = site.create_dataset(epsilon=3, delta=1e-5)
            dataset.append(X, Y)
            with site.load(model) as session:
                session.start_job(dataset, steps=3, batch=4, clip=1, epsilon=1).wait()
                assert session.describe()["federation"]["rows"] == 12
                hub.add_contribution(session.contribution())
            assert site.sessions() == []
        hub.average()
        statement = hub.describe()["privacy"]
    assert [job["stated_by"] for job in statement["jobs"]] == policy["federation"]["sites"]
    assert not statement["other_training"]
