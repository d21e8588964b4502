"""Has schemathesis call our daemon with what it makes of the document, both valid and not."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
# The boundaries of every layer's fields take thousands of calls, so those routes are left to fuzzing.
RUNS = [
    ["--phases", "coverage", "--exclude-operation-id-regex", "^(create|layer|layers_put|network)$"],
    ["--phases", "examples,fuzzing", "--max-examples", os.environ.get("EXAMPLES", "8")],
]


def test_no_call_gets_a_fault_or_a_reply_outside_the_schema(stage, strict_document, tmp_path):
    (tmp_path / "openapi.json").write_text(json.dumps(strict_document))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "--config-file", HERE / "schemathesis.toml"),
        *("run", "openapi.json", "--url", stage.url, "--header", f"Authorization: Bearer {stage.token}"),
        *("--seed", os.environ.get("SEED", "1")),
    ]
    settings = {
        "PYTHONPATH": str(HERE),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONHASHSEED": "0",
        "NO_PROXY": "127.0.0.1",
        "STAGE_URL": stage.url,
        "STAGE_TOKEN": stage.token,
        "STAGE_TALLY": str(tmp_path / "tally"),
    }
    runs = [subprocess.Popen(command + more, cwd=tmp_path, env=os.environ | settings) for more in RUNS]
    assert [run.wait() for run in runs] == [0, 0]

    calls = [line.split() for line in (tmp_path / "tally").read_text().splitlines()]
    assert set(stage.operations) - {name for name, status in calls if status.startswith("2")} == set()
