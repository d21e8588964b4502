"""Sets up the example's federation in a folder, and ends it."""

import argparse
import os
import re
from pathlib import Path

import sealnet

from deploy import fashion
from deploy.layout import AGGREGATOR, CONNECTION, SUPERLINK, Layout
from deploy.local import RECORD, Federation
from deploy.provision import provision

ACTIONS = """up: start all that is not running, setting it up the first time.
down: stop it, and keep its files. compose: only provision the running daemons of compose.yaml"""
COMPOSE_DAEMON_PORT, COMPOSE_SUPERLINK_PORT = 7878, 8000


def recipient(text: str) -> str:
    """A folder keeps its options, so one that was set up with a wrong key could never run."""
    key = text.strip().lower()
    if not re.fullmatch("age1[a-z0-9]{58}", key):
        raise argparse.ArgumentTypeError("give the recipient, age1..., that 'sealnet whoami' prints")
    return key


def parse_arguments() -> tuple[str, Layout]:
    parser = argparse.ArgumentParser(prog="deploy", description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("action", choices=["up", "down", "compose"], help=ACTIONS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sites", type=int, help="4 by default")
    parser.add_argument("--min-sites", type=int, help="that a round needs; 3 by default")
    parser.add_argument("--split", choices=fashion.SPLITS)
    parser.add_argument("--rows", type=int, help="use only this many rows")
    parser.add_argument("--epsilon", type=float, help="give each site's dataset this privacy budget")
    parser.add_argument("--owner", type=recipient, help="an age recipient that can open the model")
    parser.add_argument("--tls", action="store_true", help="and a key for each SuperNode, as on real hosts")
    choices = vars(parser.parse_args())
    action = choices.pop("action")
    layout = Layout(**choices)
    if not 1 <= layout.min_sites <= layout.sites:
        parser.error(f"--min-sites is {layout.min_sites}, and must be from 1 to the {layout.sites} sites")
    if layout.rows is not None and layout.rows < layout.sites:
        parser.error("--rows must give each site a row")
    if len(choices) > 1 and (layout.folder / RECORD).exists():
        parser.error(f"{layout.folder} is set up already, so it takes no options")
    return action, layout


def up(layout: Layout) -> None:
    is_new = not (layout.folder / RECORD).exists()
    federation = Federation.create(layout) if is_new else Federation(layout.folder)
    try:
        federation.up()
    except BaseException:
        if is_new:
            federation.down()
        raise
    settings = federation.layout.folder / "env"
    print(f"The federation is up. Next: . {settings} && flwr run . {CONNECTION} --stream")


def main() -> None:
    action, layout = parse_arguments()
    os.umask(0o077)  # for the tokens and keys
    try:
        if action == "up":
            up(layout)
        elif action == "down":
            Federation(layout.folder).down()
        else:
            urls = {
                name: f"https://{name}:{COMPOSE_DAEMON_PORT}" for name in [AGGREGATOR, *layout.site_names]
            }
            provision(layout, urls, f"{SUPERLINK}:{COMPOSE_SUPERLINK_PORT}")
    except (OSError, sealnet.Error) as error:
        raise SystemExit(f"deploy: {error}") from None


if __name__ == "__main__":
    main()
