"""Writing a file whole or not at all."""

import os
import tempfile
from pathlib import Path

from sealnet._codec import FilePath


def write_private(path: FilePath, data: bytes) -> None:
    """Writes with mode 0600. An earlier file stays until the new one is on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        target.write_bytes(data)  # a rename would replace the pipe or device itself
        return
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".sealnet-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    except BaseException:
        os.unlink(temporary)
        raise
