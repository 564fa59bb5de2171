"""Adds this installed package to a ComfyUI."""

import shutil
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_PARTS = ("common", "editors", "evaluation", "moce", "nodes", "planners", "workflows")
_MARKER = ".installed-by-grape-moce"


def install(comfyui: Path) -> Path:
    """A copy, because Windows allows links to few users."""
    packs = comfyui if comfyui.resolve().name == "custom_nodes" else comfyui / "custom_nodes"
    if not packs.is_dir():
        raise ValueError(f"{comfyui} has no custom_nodes folder. Name ComfyUI's own folder.")
    target = packs / "grape-moce"
    if target.exists() and not (target / _MARKER).exists():
        raise ValueError(f"{target} is there already, and this command did not make it. Move it.")
    target.mkdir(exist_ok=True)
    (target / _MARKER).touch()
    for part in _PARTS:
        if part != "workflows":  # Users may keep templates of their own there.
            shutil.rmtree(target / part, ignore_errors=True)
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(_PACKAGE / part, target / part, ignore=ignored, dirs_exist_ok=True)
    shutil.copy(_PACKAGE / "__init__.py", target)
    return target
