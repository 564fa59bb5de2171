"""Every rule that reads English. They serve typed text, and judges too small to write."""
