"""Element types, by NumPy's names for them, which all frameworks share."""

from typing import Any

import numpy as np

from . import _native


def _names_of(kinds: str) -> tuple[str, ...]:
    return tuple(name for name, _, kind, _ in _native.types if kind in kinds)


SIGNED, UNSIGNED, FLOATS = _names_of("i"), _names_of("u"), _names_of("f")
COMPLEX, INEXACT = _names_of("c"), _names_of("fc")
_INTEGERS = _names_of("biu")

# These are the values of il_type.
CODES = {name: code for name, code, _, _ in _native.types}
_BYTES = {name: size for name, _, _, size in _native.types}

INDEX_TYPES = tuple(name for name in _INTEGERS if _BYTES[name] >= 4)

# NumPy gives sums and products of integers these dtypes.
SUM_DTYPES = {name: "uint64" if name in UNSIGNED else "int64" for name in _INTEGERS}

# A scan makes these conversions as it reads, so they need no copy.
WIDENINGS = {
    *((a, b) for a in _INTEGERS for b in _INTEGERS if np.can_cast(a, b)),
    *((a, b) for a in FLOATS for b in FLOATS if a == b or _BYTES[a] < _BYTES[b]),
}


def code_of(name: str, role: str) -> int:
    if name not in CODES:
        raise TypeError(
            f"{role} has dtype {name}; Interlace takes bool, integers, floats of up to 64 bits, "
            "complex64 and complex128"
        )
    return CODES[name]


def real_code_of(name: str, role: str) -> int:
    if name in COMPLEX:
        raise TypeError(f"{role} has dtype {name}, and cannot be complex")
    return code_of(name, role)


def promote(a: str, b: str) -> str:
    if a == b:
        return a
    if "bfloat16" in (a, b) and {a, b} & {"bool", "int8", "uint8"}:
        return "bfloat16"
    return np.promote_types(*("float32" if name == "bfloat16" else name for name in (a, b))).name


def _representative_dtype(dtype: object) -> np.dtype[Any]:
    name = str(dtype).removeprefix("torch.")
    if name.startswith(("float", "bfloat")):
        return np.dtype(float)
    if name.startswith("complex"):
        return np.dtype(complex)
    return dtype if isinstance(dtype, np.dtype) else np.dtype(name)


def can_store(source: object, target: object) -> bool:
    """Applies NumPy's same_kind rule. It takes dtype objects, since names omit record fields."""
    return source is target or np.can_cast(
        _representative_dtype(source), _representative_dtype(target), "same_kind"
    )


def _holds(name: str, number: float) -> bool:
    least, most = (0, 1) if name == "bool" else (np.iinfo(name).min, np.iinfo(name).max)
    return least <= number <= most and number == int(number)


def bytes_of(number: complex, name: str) -> bytes:
    if name in COMPLEX:
        return np.array(number, name).tobytes()
    if isinstance(number, complex):
        raise TypeError(f"initial must be a real number for a result of {name}, not complex")
    if name not in FLOATS and not _holds(name, number):
        raise ValueError(f"initial is {number}, which the result's dtype {name} cannot hold")
    if name != "bfloat16":
        return np.array(number, name).tobytes()
    bits = int(np.array(number, np.float32).view(np.uint32))
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.uint16(nearest_even).tobytes()
