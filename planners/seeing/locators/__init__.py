"""Locators: transformers detectors, the host's SAM 3, and an MLLM that can give boxes."""
