"""Keeps a result that was cut short out of the host's cache, so that Run tries again."""

from collections import Counter

from . import host

_failures: Counter[str] = Counter()


def count_failure() -> None:
    """Records that the running node's result was cut short."""
    _failures[host.running_prompt().get_real_node_id(host.running_node())] += 1


def failures_so_far() -> int:
    """Returns how often the running node has been cut short, for use in its fingerprint."""
    return _failures[host.running_node()]
