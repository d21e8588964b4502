"""What the parties of a real federation each do once: keys, datasets, and the policy that they agree on."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import tomli_w
from sealnet import Client

from deploy import certificates, fashion
from deploy.layout import AGGREGATOR, CONNECTION, Layout

KEY_NAME = "flower"
PRIVATE_JOB = {"clip": 1.0, "noise": 1.0}
START_SECONDS = 60

Json = dict[str, Any]


def _admin(layout: Layout, daemon: str, url: str) -> Client:
    return Client(url, state_dir=layout.state(daemon), retries=100, retry_wait_ms=START_SECONDS * 1000)


def _address(layout: Layout, daemon: str, url: str) -> Json:
    pin = layout.state(daemon) / "tls.pin"
    return {"url": url} | ({"pin": pin.read_text().strip()} if layout.tls else {})


def _upload(layout: Layout, admin: Client, key: Json, address: Json, *rows: Any) -> str:
    """Under a budget the SuperNode's key is only a reader, so no app can have the rows without noise."""
    if layout.epsilon is None:
        owner, terms = Client(**address, token=key["token"]), dict[str, Any]()
    else:
        owner, terms = admin, {"epsilon": layout.epsilon, "readers": [key["id"]]}
    with owner:
        dataset = owner.create_dataset("fashion-mnist", **terms)
        dataset.append(*rows)
        return dataset.close().id


def _provision_site(layout: Layout, site: str, url: str, trust: Json, *rows: Any) -> None:
    address = _address(layout, site, url)
    with _admin(layout, site, url) as admin:
        key = admin.create_key(KEY_NAME)
        settings: Json = {"dataset": _upload(layout, admin, key, address, *rows)} | trust
    settings["daemon"] = address | {"token_file": "token"}
    settings["job"] = {} if layout.epsilon is None else PRIVATE_JOB
    (layout.node(site) / "token").write_text(key["token"])
    (layout.node(site) / "site.toml").write_text(tomli_w.dumps(settings))


def _provision_server(layout: Layout, url: str) -> None:
    with _admin(layout, AGGREGATOR, url) as admin:
        daemon = _address(layout, AGGREGATOR, url) | {"token": admin.create_key(KEY_NAME)["token"]}
    (layout.server / "daemon.json").write_text(json.dumps(daemon))
    images, labels = fashion.load("t10k")
    np.savez(layout.server / "test.npz", images=images[: layout.rows], labels=labels[: layout.rows])


def _provision_flower(layout: Layout, superlink: str) -> None:
    connection: Json = {"address": superlink, "insecure": True}
    if layout.tls:
        certificates.issue(layout, superlink.rpartition(":")[0])
        connection = {"address": superlink, "root-certificates": str(layout.operator / "superlink.crt")}
    config = {"superlink": {CONNECTION: connection}}
    (layout.operator / "config.toml").write_text(tomli_w.dumps(config))


def provision(layout: Layout, urls: Mapping[str, str], superlink: str) -> None:
    """`urls` has each daemon's. A federation that has its policy is left as it is."""
    policy_file = layout.server / "policy.json"
    if policy_file.exists():
        return
    for folder in (layout.server, layout.operator, *map(layout.node, layout.site_names)):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    keys = {}
    for daemon, url in urls.items():
        with _admin(layout, daemon, url) as admin:
            keys[daemon] = admin.info()
    recipients = [keys[site]["recipient"] for site in layout.site_names]
    recipients += [layout.owner] if layout.owner else []
    federation = {
        "aggregator": keys[AGGREGATOR]["recipient"],
        "sites": [keys[site]["signer"] for site in layout.site_names],
        "min_sites": layout.min_sites,
    }
    trust = {"signers": [keys[AGGREGATOR]["signer"]], "accepts": federation | {"recipients": recipients}}
    for site, rows in zip(layout.site_names, fashion.share_out(layout.sites, layout.split, layout.rows)):
        _provision_site(layout, site, urls[site], trust, *rows)
    _provision_server(layout, urls[AGGREGATOR])
    _provision_flower(layout, superlink)
    policy = {"profile": "private", "recipients": recipients, "federation": federation}
    policy_file.write_text(json.dumps(policy, indent=2))
