"""A user's script, run against an installed package: does what main_job.c does."""

from importlib.metadata import version

import sealnet

ROWS = [[0, 0], [0, 1], [1, 0], [1, 1]]
NETWORK = {"input": [2], "seed": 1, "optimizer": {"type": "adam", "lr": 0.1}}

with sealnet.Client() as client:
    print("package", version("sealnet"), "module", sealnet.__version__, "daemon", client.info()["version"])
    with client.create(
        NETWORK,
        [
            {"type": "dense", "outputs": 16, "activation": "tanh"},
            {"type": "dense", "outputs": 2},
            {"type": "softmax"},
        ],
    ) as trained:
        for _ in range(50):
            trained.step(ROWS, [0, 1, 1, 0])
        trained.save_model("xor.age")
    with client.load("xor.age") as loaded:
        print(*loaded.predict(ROWS)["labels"], sep="")
