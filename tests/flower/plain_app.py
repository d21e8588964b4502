"""The control for the search of the traffic: an app that sends weights as Flower's own strategies do."""

import os
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MessageType, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp


def send(grid: Grid, _context: Context) -> None:
    content = RecordDict(
        {"arrays": ArrayRecord([np.load(Path(os.environ["FEDERATION_SERVER"], "plain.npy"))])}
    )
    grid.send_and_receive([Message(content, node, MessageType.TRAIN) for node in grid.get_node_ids()])


def take(message: Message, _context: Context) -> Message:
    return Message(RecordDict(), reply_to=message)


server_app = ServerApp()
server_app.main()(send)
client_app = ClientApp()
client_app.train()(take)
