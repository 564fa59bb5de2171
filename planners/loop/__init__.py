"""The loop: one image's run, and the policy that steers it."""

from ...released import forwarding

__getattr__ = forwarding(__name__)
