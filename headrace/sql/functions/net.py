"""The NET functions, but for the two that need the list of public suffixes, which changes from week to week."""

import ipaddress
import re

from headrace.sql.functions.table import python

_HOST = re.compile(r"(?:(?:[A-Za-z][-+.A-Za-z0-9]*:)?//)?(?:[^/?#@]*@)?(\[[^/?#\]]*\]|[^/?#:]*)")


@python("NET.HOST(STRING) STRING")
def host(url: str) -> str | None:
    found = _HOST.match(url.strip(" \t\n\r\v\f"))
    return (found and found[1]) or None


@python("NET.IP_FROM_STRING|NET.SAFE_IP_FROM_STRING(STRING) BYTES")
def ip_from_string(address: str) -> bytes:
    if "%" in address:
        raise ValueError("NET.IP_FROM_STRING cannot take an address with a zone.")
    return ipaddress.ip_address(address).packed


@python("NET.IP_TO_STRING(BYTES) STRING")
def ip_to_string(address: bytes) -> str:
    if len(address) == 16 and address[:10] == bytes(10):
        # Only some versions of Python write the IPv4 address inside an IPv6 one with dots.
        if address[10:12] == b"\xff\xff":
            return f"::ffff:{ipaddress.ip_address(address[12:])}"
        if address[10:12] == bytes(2) and any(address[12:14]):
            return f"::{ipaddress.ip_address(address[12:])}"
    return str(ipaddress.ip_address(address))


@python("NET.IPV4_FROM_INT64(INT64) BYTES")
def ipv4_from_int64(number: int) -> bytes:
    return number.to_bytes(4, signed=number < 0)


@python("NET.IPV4_TO_INT64(BYTES) INT64")
def ipv4_to_int64(address: bytes) -> int:
    return int(ipaddress.IPv4Address(address))


@python("NET.IP_NET_MASK(INT64, INT64) BYTES")
def ip_net_mask(size: int, prefix: int) -> bytes:
    if size not in (4, 16) or not 0 <= prefix <= 8 * size:
        raise ValueError("an IP address has 4 or 16 bytes, and its prefix must fit in them.")
    return (2 ** (8 * size) - 2 ** (8 * size - prefix)).to_bytes(size)


@python("NET.IP_TRUNC(BYTES, INT64) BYTES")
def ip_trunc(address: bytes, prefix: int) -> bytes:
    return bytes(byte & mask for byte, mask in zip(address, ip_net_mask(len(address), prefix), strict=True))
