"""Saving and loading tensors and plain values, in safetensors files that run no code.

The tensors are stored under their paths, so a plain state dict is an ordinary safetensors file.
Everything else is JSON in the file's metadata; docs/checkpoints.md has the format.
"""

import hashlib
import io
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors
import safetensors.numpy

from minigrad.core.engine import Array
from minigrad.files import PathLike, write_whole
from minigrad.ops.op import unwrap
from minigrad.tensors import Tensor, dtypes
from minigrad.tensors.creation import tensor

FORMAT_VERSION = 1
MAX_DEPTH = 100
_SIGNS_OF_DAMAGE = (
    safetensors.SafetensorError,
    json.JSONDecodeError,
    KeyError,
    TypeError,
    RecursionError,
)


def save(obj: Any, f: PathLike | IO[bytes]) -> None:
    """Save tensors, arrays, numbers, strings and None, in any nest of dicts, lists and tuples.

    `f` is a path or an open binary file. If saving to a path fails or is killed, a file that was
    already there stays whole.
    """
    arrays: dict[str, Array] = {}
    structure = json.dumps(_encode(obj, (), arrays))
    metadata = {"minigrad.version": str(FORMAT_VERSION), "minigrad.structure": structure}
    metadata["minigrad.checksum"] = _checksum(structure, arrays)
    try:
        content = safetensors.numpy.save(arrays, metadata)
    except safetensors.SafetensorError as error:
        raise ValueError(f"Cannot save {f} ({error}). Store long lists as tensors.") from None
    if isinstance(f, str | os.PathLike):
        write_whole(f, content)
    else:
        _binary(f).write(content)


def load(f: PathLike | IO[bytes], map_location: Any = None, *, weights_only: bool = True) -> Any:
    """Load what `save` wrote, or any other safetensors file as a dict of tensors."""
    dtypes.device(map_location)
    if isinstance(f, str | os.PathLike):
        return _load(f, str(f))
    content = _binary(f).read()
    if not content:
        raise ValueError("This file has nothing left to read. After saving to it, call seek(0).")
    with tempfile.TemporaryDirectory() as folder:  # safetensors reads metadata only from a path.
        path = Path(folder, "copy")
        path.write_bytes(content)
        return _load(path, getattr(f, "name", "This file"))


def _binary(file: IO[bytes]) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read"):
        raise TypeError("Give a path, or a file that was opened with 'wb' to save or 'rb' to load.")
    return file


def _load(path: PathLike, name: str) -> Any:
    """Read the file at `path`, which messages call `name`."""
    _refuse_pickle(path, name)
    try:
        with safetensors.safe_open(path, framework="np") as opened:
            metadata = opened.metadata() or {}
            _check_version(metadata.get("minigrad.version"), name)
            arrays = {key: _read(opened, key, name) for key in opened.keys()}  # noqa: SIM118
        return _rebuilt(metadata, arrays)
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(
            f"{name} is cut short, damaged or not a safetensors file ({error}). "
            "Copy or save it again."
        ) from None


def _refuse_pickle(path: PathLike, name: str) -> None:
    with open(path, "rb") as file:
        start = file.read(9)
    # A safetensors file starts with 8 bytes of length, which may look like anything, and then JSON.
    has_json = start[8:] == b"{"
    is_zip_or_pickle = start.startswith((b"PK\x03\x04", b"\x80"))
    if is_zip_or_pickle and not has_json:
        raise ValueError(
            f"{name} is a pickle, as torch.save writes, and loading one can run code. In PyTorch, "
            "write it with safetensors.torch.save_model(model, path) instead."
        )


def _check_version(version: str | None, name: str) -> None:
    if version not in (None, str(FORMAT_VERSION)):
        raise ValueError(
            f"{name} has format version {version}, and this minigrad reads up to "
            f"{FORMAT_VERSION}. Upgrade minigrad."
        )


def _rebuilt(metadata: Mapping[str, str], arrays: dict[str, Array]) -> Any:
    """Put the saved object together again. Another program's file gives a flat dict."""
    if not any(key.startswith("minigrad.") for key in metadata):
        return {key: tensor(array) for key, array in arrays.items()}
    structure = metadata["minigrad.structure"]
    checksum = metadata.get("minigrad.checksum")
    if "minigrad.version" not in metadata or checksum not in (None, _checksum(structure, arrays)):
        raise TypeError("its checksum does not match")
    return _decode(json.loads(structure), arrays)


def _checksum(structure: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(structure.encode())
    for key, array in sorted(arrays.items()):
        digest.update(json.dumps([key, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).reshape(-1).data)
    return digest.hexdigest()


def _read(opened: Any, key: str, path: PathLike) -> Array:
    kind = opened.get_slice(key).get_dtype()
    if kind not in ("F32", "F64", "BOOL") and kind[0] not in "IU":
        raise ValueError(f"'{key}' in {path} is {kind}. Convert it to float32 before saving it.")
    return np.asarray(opened.get_tensor(key))


def _encode(value: Any, path: tuple[str, ...], arrays: dict[str, Array]) -> Any:
    """Describe a value for JSON, and put its tensors into `arrays`. `path` is the keys above it."""
    if len(path) > MAX_DEPTH:
        raise ValueError(
            f"Cannot save data that contains itself or is over {MAX_DEPTH} levels deep."
        )
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Tensor | np.ndarray) and not np.ma.isMaskedArray(value):
        key = "/".join(path) or "tensor"
        while key in arrays or key == "__metadata__":
            key += "'"
        # safetensors writes an array's memory as it lies, so it must be in row order.
        arrays[key] = np.asarray(unwrap(value), dtypes.checked(value.dtype), order="C")
        if isinstance(value, np.ndarray):
            return {"type": "array", "key": key}
        return {"type": "tensor", "key": key, "requires_grad": value.requires_grad}
    if isinstance(value, Mapping):
        pairs = []
        for key, item in value.items():
            inner = (*path, str(key))
            pairs.append([_encode(key, inner, arrays), _encode(item, inner, arrays)])
        return {"type": "dict", "items": pairs}
    if isinstance(value, list | tuple):
        items = [_encode(item, (*path, str(i)), arrays) for i, item in enumerate(value)]
        return {"type": "list" if isinstance(value, list) else "tuple", "items": items}
    raise TypeError(
        f"Cannot save the {type(value).__name__} at '{'/'.join(path) or 'the top level'}'. Save "
        "tensors and plain values; for a model or an optimizer, save its state_dict()."
    )


def _decode(entry: Any, arrays: dict[str, Array]) -> Any:
    match entry:
        case None | bool() | int() | float() | str():
            return entry
        case {"type": "tensor", "key": key, "requires_grad": requires_grad}:
            return tensor(arrays[key], requires_grad=requires_grad)
        case {"type": "array", "key": key}:
            return arrays[key].copy()
        case {"type": "dict", "items": pairs} if all(len(pair) == 2 for pair in pairs):
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case {"type": "list", "items": items}:
            return [_decode(item, arrays) for item in items]
        case {"type": "tuple", "items": items}:
            return tuple(_decode(item, arrays) for item in items)
    raise TypeError("unknown entry in its structure")
