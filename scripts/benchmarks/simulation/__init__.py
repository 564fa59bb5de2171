"""A world with the faults of real generators, editors and witnesses, at stated rates."""
