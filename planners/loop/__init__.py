"""The loop: one image's run, the policy that steers it, its wording and its history."""

from ...released import forwarding

__getattr__ = forwarding(__name__)
