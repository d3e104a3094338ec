"""The format of `torch.save` before PyTorch 1.6, which PyMARL's own install writes.

Recent PyTorch reads it only by trusting the file. It is five pickles (a magic number, a version,
the platform, the content, and the keys of its storages), and then each storage's size and bytes.
"""

import io
import pickle
from collections import OrderedDict
from typing import Any, NamedTuple

import torch
from torch import Tensor

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
SIZE_BYTES = 8
STORAGE_TYPES = {
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
}


class _View(NamedTuple):
    """Stands in for a tensor while the pickle runs, so that the file can call nothing on one."""

    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle._Unpickler):
    """Not the C one, which allocates whatever a damaged index asks for."""

    def __init__(self, stream: io.BytesIO, dtypes: dict[str, torch.dtype]) -> None:
        super().__init__(stream, encoding="utf-8")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return lambda pairs=(): OrderedDict(pairs)
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda key, offset, shape, strides, *_: _View(key, offset, shape, strides)
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch" | "torch.cuda", _ if name in STORAGE_TYPES:
                return name
        raise pickle.UnpicklingError(f"GLOBAL {module}.{name} is not allowed.")

    def persistent_load(self, pid: Any) -> str:
        kind, storage_type, key, _device, _size, part_of_storage = pid
        if kind != "storage" or part_of_storage is not None:
            raise ValueError("not a whole storage")
        self._dtypes[key] = STORAGE_TYPES[storage_type]
        return key


def could_begin_with(head: bytes) -> bool:
    """Whether a file that starts so is in this format, or was before it was cut short."""
    starts = (pickle.dumps(MAGIC_NUMBER, protocol) for protocol in range(6))
    return any(start[: len(head)] == head[: len(start)] for start in starts)


def load(data: bytes) -> object:
    """Tensors, on the CPU, in the lists and dicts that held them. Damage raises almost anything."""
    stream, dtypes = io.BytesIO(data), dict[str, torch.dtype]()
    magic, _, _, content, keys = (_Unpickler(stream, dtypes).load() for _ in range(5))
    if magic != MAGIC_NUMBER:
        raise ValueError("not a PyTorch file")
    storages = {key: _read_storage(stream, dtypes[key]) for key in keys}
    return _with_tensors(content, storages, {})


def _read_storage(stream: io.BytesIO, dtype: torch.dtype) -> Tensor:
    header = stream.read(SIZE_BYTES)
    size = int.from_bytes(header, "little") * dtype.itemsize
    data = bytearray(stream.read(size))
    if len(header) + len(data) < SIZE_BYTES + size:
        raise EOFError
    return torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)


def _with_tensors(content: object, storages: dict[str, Tensor], done: dict[int, object]) -> object:
    """`done` keeps a small file whose parts repeat from unfolding into a huge one."""
    if id(content) not in done:
        result: object = content
        if isinstance(content, _View):  # as_strided refuses a view that leaves its storage
            result = storages[content.key].as_strided(
                content.shape, content.strides, content.offset
            )
        elif isinstance(content, dict):
            result = {key: _with_tensors(part, storages, done) for key, part in dict.items(content)}
        elif isinstance(content, list | tuple):
            result = type(content)(_with_tensors(part, storages, done) for part in content)
        done[id(content)] = result
    return done[id(content)]
