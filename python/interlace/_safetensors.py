"""The header of a .safetensors file.

The file begins with the header's size in 8 little-endian bytes. The header is a JSON object that
gives each tensor's dtype, shape and range of bytes. Those ranges fill the rest of the file.
"""

import itertools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple

from ._stored import Stored

# This is the format's own limit.
MAX_HEADER_BYTES = 100_000_000

_MAX_AXES = 64
_SIZE_BYTES = 8
_METADATA = "__metadata__"

# PyTorch packs two 4-bit floats into each element, so its last axis is half as long as the file's.
_PAIRED = "float4_e2m1fn_x2"

# Each code has its dtype and its bits. No framework has the 6-bit types, which can only be skipped.
_DTYPES = {
    "BOOL": ("bool", 8),
    **{f"U{bits}": (f"uint{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"I{bits}": (f"int{bits}", bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    "BF16": ("bfloat16", 16),
    "C64": ("complex64", 64),
    "F8_E4M3": ("float8_e4m3fn", 8),
    "F8_E4M3FNUZ": ("float8_e4m3fnuz", 8),
    "F8_E5M2": ("float8_e5m2", 8),
    "F8_E5M2FNUZ": ("float8_e5m2fnuz", 8),
    "F8_E8M0": ("float8_e8m0fnu", 8),
    "F4": (_PAIRED, 4),
    "F6_E2M3": ("F6_E2M3", 6),
    "F6_E3M2": ("F6_E3M2", 6),
}
_CODES = {dtype: code for code, (dtype, _) in _DTYPES.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        names = sorted(name for name, _ in pairs)
        repeated = next(name for name, then in itertools.pairwise(names) if name == then)
        raise ValueError(f"it has {repeated!r} twice")
    return found


def parse_object(text: bytes, role: str) -> dict[str, Any]:
    try:
        found = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{role} is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise ValueError(f"{role} is not a JSON object")
    return found


def _are_sizes(values: object) -> bool:
    return type(values) is list and all(type(each) is int and 0 <= each < 2**63 for each in values)


def _is_text_by_name(value: object) -> bool:
    return isinstance(value, Mapping) and all(
        isinstance(each, str) for each in (*value, *value.values())
    )


def _parse_entry(name: str, entry: Any, file: int, data_start: int) -> tuple[int, int, str, Stored]:
    """Returns the start and the end of the tensor's range, its name, and the tensor."""
    try:
        code, shape, (start, end) = entry["dtype"], entry["shape"], entry["data_offsets"]
    except (KeyError, TypeError, ValueError):
        raise ValueError(f"{name!r} lacks a dtype, a shape or two data_offsets") from None
    if not isinstance(code, str) or code not in _DTYPES:
        raise ValueError(f"{name!r} has the unknown dtype {code!r}")
    if not _are_sizes(shape) or not _are_sizes([start, end]):
        raise ValueError(f"{name!r} has a shape or offsets that are not sizes: {entry}")
    dtype, bits = _DTYPES[code]
    if len(shape) > _MAX_AXES or math.prod(filter(None, shape)) * bits >= 2**63:
        raise ValueError(f"{name!r} has a shape that is too large for an array")
    if (needed := math.prod(shape) * bits) != 8 * (end - start):
        raise ValueError(
            f"{name!r} has {end - start} bytes, but its shape {shape} of {code} needs "
            f"{needed / 8:.16g}"
        )
    if dtype == _PAIRED:
        dtype = "F4 in rows of odd length" if shape[-1] % 2 else dtype
        shape = [*shape[:-1], shape[-1] // 2]
    return start, end, name, Stored(file, data_start + start, dtype, bits // 8 or 1, tuple(shape))


def begins_like_header(file: BinaryIO) -> bool:
    start = file.read(_SIZE_BYTES + 1)
    header_bytes = int.from_bytes(start[:_SIZE_BYTES], "little")
    return header_bytes <= MAX_HEADER_BYTES and start[_SIZE_BYTES:] == b"{"


def read_header(file: BinaryIO, file_bytes: int) -> dict[str, Stored]:
    """Returns the tensors in the order of their data, or raises ValueError with the cause."""
    if file_bytes < _SIZE_BYTES:
        raise ValueError(f"it is truncated: it has only {file_bytes} bytes")
    header_bytes = int.from_bytes(file.read(_SIZE_BYTES), "little")
    if header_bytes > MAX_HEADER_BYTES:
        raise ValueError(f"its header would have {header_bytes} bytes, over the limit of 100 MB")
    data_start = _SIZE_BYTES + header_bytes
    if data_start > file_bytes:
        raise ValueError(f"it is truncated: it has {file_bytes} bytes, and its header {data_start}")
    header = parse_object(file.read(header_bytes), "its header")
    if (metadata := header.pop(_METADATA, None)) is not None and not _is_text_by_name(metadata):
        raise ValueError(f"its {_METADATA} is not an object of strings")
    descriptor = file.fileno()
    entries = sorted(_parse_entry(*item, descriptor, data_start) for item in header.items())
    covered, previous = 0, ""
    for start, end, name, _ in entries:
        if data_start + end > file_bytes:
            raise ValueError(
                f"it is truncated, or its offsets are wrong: {name!r} ends at byte "
                f"{data_start + end}, but the file has {file_bytes}"
            )
        if start < covered:
            raise ValueError(f"the offsets of {previous!r} and {name!r} overlap")
        if start > covered:
            raise ValueError(f"the {start - covered} bytes before {name!r} belong to no tensor")
        covered, previous = end, name
    if (rest := file_bytes - data_start - covered) > 0:
        raise ValueError(f"its last {rest} bytes belong to no tensor")
    return {name: stored for _, _, name, stored in entries}


class Described(NamedTuple):
    name: str
    dtype: str
    itemsize: int
    shape: tuple[int, ...]


def make_header(
    tensors: Iterable[Described], metadata: Mapping[str, str] | None
) -> tuple[bytes, dict[str, int]]:
    """Returns the start of a file, and each tensor's offset in that file, in rising order."""
    header: dict[str, object] = {}
    if metadata is not None:
        if not _is_text_by_name(metadata):
            raise TypeError("metadata must map strings to strings")
        header[_METADATA] = dict(metadata)
    starts, end = {}, 0
    # Wide elements come first, so that every tensor is aligned for a reader that maps the file.
    for name, dtype, itemsize, shape in sorted(tensors, key=lambda each: -each.itemsize):
        if name == _METADATA:
            raise ValueError(f"the format reserves the name {_METADATA}")
        if dtype not in _CODES or (dtype == _PAIRED and not shape):
            raise TypeError(f"{name!r} has dtype {dtype}, which safetensors cannot store")
        starts[name], end = end, end + math.prod(shape) * itemsize
        header[name] = {
            "dtype": _CODES[dtype],
            "shape": [*shape[:-1], 2 * shape[-1]] if dtype == _PAIRED else shape,
            "data_offsets": [starts[name], end],
        }
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _SIZE_BYTES)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(f"the header would have {len(text)} bytes, over the limit of 100 MB")
    data_start = _SIZE_BYTES + len(text)
    offsets = {name: data_start + start for name, start in starts.items()}
    return len(text).to_bytes(_SIZE_BYTES, "little") + text, offsets
