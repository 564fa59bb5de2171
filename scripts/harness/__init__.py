"""A real ComfyUI, and graphs to run on it, for the demo, templates, benchmarks and tests."""
