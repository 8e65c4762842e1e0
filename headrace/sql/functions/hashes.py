"""Hashes."""

import hashlib

from headrace.sql.functions.numbers import signed
from headrace.sql.functions.table import define, python

for _kind in ("STRING", "BYTES"):
    for _name in ("MD5", "SHA1", "SHA256"):
        define(f"{_name}({_kind}) BYTES", f"unhex({_name}($0))")


def _bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


@python("SHA512(STRING) BYTES", "SHA512(BYTES) BYTES")
def sha512(value: str | bytes) -> bytes:
    return hashlib.sha512(_bytes(value)).digest()


@python("FARM_FINGERPRINT(STRING) INT64", "FARM_FINGERPRINT(BYTES) INT64")
def farm_fingerprint(value: str | bytes) -> int:
    """FarmHash's Fingerprint64. The packages that offer it need a C++ compiler to install."""
    data = _bytes(value)
    return signed(_short(data) if len(data) <= 16 else _medium(data) if len(data) <= 64 else _long(data))


_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MASK = 2**64 - 1


def _word(data: bytes, at: int, size: int = 8) -> int:
    at %= len(data)
    return int.from_bytes(data[at : at + size], "little")


def _rotated(value: int, places: int) -> int:
    value &= _MASK
    return (value >> places | value << 64 - places) & _MASK


def _mixed(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _pair(first: int, second: int, factor: int) -> int:
    return _mixed((second ^ _mixed((first ^ second) * factor)) * factor) * factor & _MASK


def _short(data: bytes) -> int:
    size = len(data)
    factor = _K2 + 2 * size
    if size >= 8:
        a, b = _word(data, 0) + _K2, _word(data, -8)
        return _pair(_rotated(b, 37) * factor + a, (_rotated(a, 25) + b) * factor, factor)
    if size >= 4:
        return _pair(size + (_word(data, 0, 4) << 3), _word(data, -4, 4), factor)
    if size:
        return _mixed((data[0] + (data[size // 2] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K0) * _K2
    return _K2


def _medium(data: bytes) -> int:
    factor = _K2 + 2 * len(data)
    a, b = _word(data, 0) * (_K1 if len(data) <= 32 else _K2), _word(data, 8)
    c, d = _word(data, -8) * factor, _word(data, -16) * _K2
    y = _rotated(a + b, 43) + _rotated(c, 30) + d
    z = _pair(y, a + _rotated(b + _K2, 18) + c, factor)
    if len(data) <= 32:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _pair(_rotated(e + f, 43) + _rotated(g, 30) + h, e + _rotated(f + a, 18) + g, factor)


def _half_block(data: bytes, at: int, a: int, b: int) -> tuple[int, int]:
    w, x, y, z = (_word(data, at + offset) for offset in (0, 8, 16, 24))
    a += w
    return (a + x + y + z) & _MASK, (_rotated(b + a + z, 21) + _rotated(a + x + y, 44) + a) & _MASK


def _long(data: bytes) -> int:
    x, y = 81 * _K2 + _word(data, 0), 81 * _K1 + 113
    z = _mixed(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for at in (*range(0, len(data) - 64, 64), -64):
        if at < 0:  # The last block overlaps the one before it, and is mixed differently.
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            v = v[0] + w[0] + (len(data) - 1) % 64, v[1]
            w = w[0] + (len(data) - 1) % 64 + v[0], w[1]
        x = _rotated(x + y + v[0] + _word(data, at + 8), 37) * factor ^ w[1] * weight
        y = _rotated(y + v[1] + _word(data, at + 48), 42) * factor + v[0] * weight + _word(data, at + 40)
        z = _rotated(z + w[0], 33) * factor
        v = _half_block(data, at, v[1] * factor, x + w[0])
        w = _half_block(data, at + 32, z + w[1], y + _word(data, at + 16))
        x, z = z, x
    return _pair(_pair(v[0], w[0], factor) + _mixed(y) * _K0 + z, _pair(v[1], w[1], factor) + x, factor)
