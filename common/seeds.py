"""Repeatable seeds for every step of a run."""

import hashlib

MAX_SEED = 2**64 - 1
# The largest integer that JavaScript, and so a saved workflow, holds exactly.
_RANGE = 2**53


def derive(base: int, *labels: int | str) -> int:
    """Never equal to `base`: editing with the generator's own noise gives a haloed copy."""
    digest = hashlib.sha256(repr((base, *labels)).encode()).digest()
    return (base + 1 + int.from_bytes(digest, "big") % (_RANGE - 1)) % _RANGE


def for_sampler(seed: int) -> int:
    """The host's ancestral samplers add 1 to the seed on a CPU, which the largest can't take."""
    return seed % MAX_SEED


def shifted(seed: int, offset: int) -> int:
    """A typed seed plus an offset. At the top of a signed or unsigned box, it starts again at 0."""
    limit = 2**63 if seed < 2**63 else 2**64
    return seed + offset if seed + offset < limit else seed + offset - limit
