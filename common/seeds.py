"""Repeatable seeds for every step of a run."""

import hashlib

MAX_SEED = 2**64 - 1
# The largest integer that JavaScript, and so a saved workflow, holds exactly.
_MAX_SAFE_INTEGER = 2**53


def derive(base: int, *labels: int | str) -> int:
    """Returns a repeatable seed for the labels, which never equals `base`.

    Editing with the generator's own noise gives a haloed copy.
    """
    digest = hashlib.sha256(repr((base, *labels)).encode()).digest()
    return (base + 1 + int.from_bytes(digest, "big") % (_MAX_SAFE_INTEGER - 1)) % _MAX_SAFE_INTEGER


def for_sampler(seed: int) -> int:
    """Returns the seed, or 0 in place of the largest one.

    The host's ancestral samplers add 1 to the seed on a CPU, which would overflow.
    """
    return seed % MAX_SEED


def shifted(seed: int, offset: int) -> int:
    """Returns the seed plus the offset, wrapping to 0 at the top of a signed or unsigned int64."""
    limit = 2**63 if seed < 2**63 else 2**64
    return seed + offset if seed + offset < limit else seed + offset - limit
