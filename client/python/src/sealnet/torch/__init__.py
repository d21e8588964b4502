"""PyTorch modules into sealnet and back, and sessions as modules.

A conversion traces the module into a graph of layers (_trace, _operations), merges what one layer can do
(_graph), and numbers the rest as lists (_layout).
"""

from sealnet.torch._convert import convert, load_into
from sealnet.torch._graph import Unsupported
from sealnet.torch._sealed import SealedLoss, SealedModule

__all__ = ["SealedLoss", "SealedModule", "Unsupported", "convert", "load_into"]
