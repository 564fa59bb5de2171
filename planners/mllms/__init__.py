"""Multimodal language models: local, from Load CLIP, and services with their profiles."""
