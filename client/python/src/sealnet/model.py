"""A model in plain, as its owner holds it."""

import json
from dataclasses import dataclass, field

from sealnet._codec import Array, Fields, FilePath, as_values, pack, read_bytes, to_json, unpack
from sealnet._files import write_private

FORMAT = 1


@dataclass
class Model:
    """A network, its layers and its named tensors: no policy, signature or optimiser state."""

    network: Fields
    layers: list[Fields]
    weights: dict[str, Array] = field(repr=False)

    def to_bytes(self) -> bytes:
        manifest = {"format": FORMAT, "kind": "model", "network": self.network, "layers": self.layers}
        tensors = {name: as_values(values, name) for name, values in self.weights.items()}
        return pack(tensors, {"sealnet": to_json(manifest)})

    def save(self, path: FilePath) -> None:
        """Writes the plain model file that `sealnet seal --model` takes, with mode 0600."""
        write_private(path, self.to_bytes())

    @classmethod
    def load(cls, source: bytes | FilePath) -> "Model":
        """Reads a plain model file. It does not check the signature: `sealnet unseal` does."""
        data = read_bytes(source)
        if data.startswith(b"age-encryption.org/"):
            raise ValueError("this model is sealed; open it with `sealnet unseal` or `age -d` first")
        tensors, metadata = unpack(data)
        manifest = json.loads(metadata.get("sealnet", "null"))
        if not isinstance(manifest, dict):
            raise ValueError("this safetensors file has no sealnet manifest")
        if manifest.get("format") != FORMAT:
            raise ValueError(f"this file has format {manifest.get('format')}, and we read format {FORMAT}")
        if manifest.get("kind") != "model" or not {"network", "layers"} <= manifest.keys():
            raise ValueError("this file's manifest is not a model's")
        weights = {name: values for name, values in tensors.items() if not name.startswith("opt.")}
        return cls(manifest["network"], manifest["layers"], weights)
