"""Adds this installed package to a ComfyUI, or updates it there, and loses nobody's changes."""

import hashlib
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..common.files import named_by_us, never_ours, write_file

_PACKAGE = Path(__file__).resolve().parents[1]
_CODE = ("common", "editors", "evaluation", "moce", "nodes", "planners", "subgraphs")
_TEMPLATES = "workflows"
# Lists each installed file with its hash. The first release left it empty.
_MARKER = ".installed-by-grape-moce"
# Every copy of the pack has this, whatever its folder is called.
_LANDMARK = Path("nodes", "web", "docs", "GraPEPlanIterator.md")


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)


def _files(root: Path, *parts: str) -> Iterator[str]:
    for file in sorted(file for part in parts for file in (root / part).rglob("*")):
        if file.is_file() and "__pycache__" not in file.relative_to(root).parts:
            yield file.relative_to(root).as_posix()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@dataclass
class _Update:
    target: Path
    installed: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.marker = self.target / _MARKER
        self.earlier: dict[str, str] = json.loads(self.marker.read_bytes() or b"{}")
        numbered = (self.target / "backups" / str(number) for number in count(1))
        self.backup = next(folder for folder in numbered if not folder.exists())

    def _is_untouched(self, name: str) -> bool:
        return self.earlier.get(name) == _digest(self.target / name)

    def _was_edited(self, name: str) -> bool:
        if self.earlier:
            return not self._is_untouched(name)
        return (self.target / name).stat().st_mtime > self.marker.stat().st_mtime

    def remove(self, name: str) -> None:
        if self._is_untouched(name):
            (self.target / name).unlink()
        else:
            (self.backup / name).parent.mkdir(parents=True, exist_ok=True)
            (self.target / name).rename(self.backup / name)

    def put(self, source: Path, name: str) -> None:
        file, digest = self.target / name, _digest(source)
        if file.is_file() and _digest(file) != digest:
            if name.startswith(_TEMPLATES) and self._was_edited(name):
                beside = Path(name).with_stem(f"{file.stem}_updated").as_posix()
                _warn(f"{file} has your changes, so it was kept. Ours is {Path(beside).name}.")
                self.installed[name] = digest
                return self.put(source, beside)
            self.remove(name)
        if not file.exists():
            write_file(file, source.read_bytes(), never_ours)
        self.installed[name] = digest

    def run(self) -> None:
        wanted = ["__init__.py", *_files(_PACKAGE, *_CODE, _TEMPLATES)]
        for name in wanted:
            self.put(_PACKAGE / name, name)
        # Users may keep templates of their own beside ours.
        for name in set(_files(self.target, *_CODE)) - set(wanted):
            self.remove(name)
        write_file(self.marker, json.dumps(self.installed, indent=1).encode(), named_by_us)
        if self.backup.exists():
            _warn(f"Files that may hold your changes were moved to {self.backup}.")


def _refuse_clashes(target: Path) -> None:
    if target.resolve() == _PACKAGE:
        raise ValueError(
            f"This command is running from {target} itself, so nothing was changed. To update it, "
            "install a newer grape-moce with pip, and run that one's install."
        )
    if target.exists() and not (target / _MARKER).exists():
        raise ValueError(f"{target} is there already, and this command did not make it. Move it.")
    for pack in sorted(target.parent.iterdir()):
        if pack != target and pack.suffix != ".disabled" and (pack / _LANDMARK).is_file():
            raise ValueError(
                f"grape-moce is installed already, as {pack}, and ComfyUI would load both. "
                "Nothing was changed. Update that copy, or move it out of custom_nodes."
            )


def install(comfyui: Path) -> Path:
    """A copy, because Windows allows links to few users."""
    packs = comfyui if comfyui.resolve().name == "custom_nodes" else comfyui / "custom_nodes"
    if not packs.is_dir():
        raise ValueError(f"{comfyui} has no custom_nodes folder. Name ComfyUI's own folder.")
    _refuse_clashes(target := packs / "grape-moce")
    if not target.exists():
        write_file(target / _MARKER, b"{}", never_ours)
    _Update(target).run()
    return target
