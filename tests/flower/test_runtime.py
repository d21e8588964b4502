"""The example, by `flwr run`, on a real SuperLink and SuperNodes. The fixtures are one story, in order."""

import re
import signal
import subprocess

import numpy as np
import pytest
import traffic
from deploy import runs
from deploy.layout import AGGREGATOR, SUPERLINK, Layout
from deploy.local import Federation, node_name
from deploy.processes import stop, wait_until
from sealnet.flower import Site

SECONDS = 240
SITES, ROWS_EACH = 3, 1024
VICTIM = "site-3"


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    """The nodes and `flwr run` reach the SuperLink through a proxy that records every byte."""
    layout = Layout(tmp_path_factory.mktemp("runtime"), SITES, min_sites=2, rows=SITES * ROWS_EACH)
    federation = Federation.create(layout)
    with traffic.recording(federation.ports[SUPERLINK]) as (federation.superlink_address, federation.streams):
        with runs.running(federation):
            yield federation


def session_of(log):
    return re.search(r'session="(\w+)"', log)[1]


def progress(federation, log):
    with federation.aggregator() as client:
        return client.attach(session_of(log)).describe()["federation"]


def accuracies(log):
    return [float(figure) for figure in re.findall(r"'accuracy': ([\d.]+)", log)]


@pytest.fixture(scope="module")
def first_run(federation):
    return runs.finish(runs.start(federation, rounds=2, epochs=2), SECONDS)


def test_two_rounds_train_the_model(federation, first_run):
    whole_round = {"sites": SITES, "failures": 0, "num-examples": 2 * SITES * ROWS_EACH}
    assert re.findall(r"is averaged: (.*)", first_run) == [str(whole_round)] * 2
    untrained, _, trained = accuracies(first_run)
    assert untrained < 0.3 and trained > 0.6
    with federation.aggregator() as client, client.load(federation.layout.server / "model.age") as saved:
        assert saved.describe()["federation"]["round"] == 2


def test_every_listener_is_on_loopback(federation):
    names = [SUPERLINK, *map(node_name, federation.layout.site_names), *federation.daemons]
    listeners = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    for name in names:
        pid = federation.process(name).pid()
        addresses = [line.split()[3] for line in listeners if f"pid={pid}," in line]
        # A daemon hides its descriptors from all but root.
        assert addresses == [federation.address(name)] or (name in federation.daemons and not addresses)


@pytest.fixture(scope="module")
def troubled_run(federation, first_run):
    """In round 3 a site is killed in its job. Then so is the aggregator, while it holds two contributions."""
    settings = federation.layout.node(VICTIM) / "site.toml"
    settings.write_text(settings.read_text().replace("[job]", "[job]\nsteps = 100000000"))
    run = runs.start(federation, rounds=3, timeout=20, session=session_of(first_run))
    with Site(settings.parent).client as victim:
        wait_until(lambda: any(job.state == "running" for job in victim.jobs()), "the site's job")
    stop([federation.process(VICTIM), federation.process(node_name(VICTIM))], signal.SIGKILL)
    wait_until(lambda: progress(federation, first_run) == {"round": 2, "rows": 0, "sites": 2}, "two sites")
    stop([federation.process(AGGREGATOR)], signal.SIGKILL)
    run.await_line("for the aggregator")
    federation.start_daemon(AGGREGATOR)
    return runs.finish(run, SECONDS)


def test_training_outlasts_a_site_and_a_restart_of_the_aggregator(federation, first_run, troubled_run):
    assert re.findall(r"\[ROUND (\d)", troubled_run) == ["3"]
    assert "Round 3 is averaged: {'sites': 2, 'failures': 1," in troubled_run
    assert progress(federation, first_run)["round"] == 3
    resumed, finished = accuracies(troubled_run)
    assert resumed == accuracies(first_run)[-1] and finished > 0.6


def test_flower_carried_no_weight(federation, troubled_run):
    carried = b"".join(federation.streams)
    files = traffic.sealed_files(carried)
    assert len(files) == 3 + 2 * SITES + 2  # a model for each round, and every contribution
    opened = [traffic.open_sealed(file, federation.layout.state(AGGREGATOR)) for file in files]
    assert traffic.count_leaks(carried, np.concatenate(opened)) == 0
    assert b"Round 3 is averaged" in carried  # so the record has the logs too
    for secret in [site / "token" for site in federation.layout.folder.glob("nodes/*")]:
        assert secret.read_bytes() not in carried

    # The control: the same record and search, once an app has sent some of those weights in plain.
    plain = opened[0][opened[0] != 0][:1000]
    np.save(federation.layout.server / "plain.npy", plain)
    runs.start(federation, runs.installed_app(federation, "plain_app:server_app", "plain_app:client_app"))
    wait_until(lambda: any(plain.tobytes() in stream for stream in federation.streams), "the plain weights")
    assert traffic.count_leaks(b"".join(federation.streams), np.concatenate(opened)) >= len(plain) - 1
