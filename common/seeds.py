"""Repeatable seeds for every step of a run."""

import hashlib

# The largest integer that JavaScript, and so a saved workflow, holds exactly.
_RANGE = 2**53


def derive(base: int, *labels: int | str) -> int:
    """Never equal to `base`: editing with the generator's own noise gives a haloed copy."""
    digest = hashlib.sha256(repr((base, *labels)).encode()).digest()
    return (base + 1 + int.from_bytes(digest, "big") % (_RANGE - 1)) % _RANGE
