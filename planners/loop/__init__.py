"""The loop: one image's run, and the policy that steers it."""
