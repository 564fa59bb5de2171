"""Copies this package into a ComfyUI, or updates it there, without losing the user's changes."""

import hashlib
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ..common.files import named_by_us, never_ours, write_file

_PACKAGE = Path(__file__).resolve().parents[1]
_CODE_FOLDERS = ("common", "editors", "evaluation", "moce", "nodes", "planners", "subgraphs")
_TEMPLATE_FOLDER = "workflows"
# This file lists each installed file with its hash. The first release left it empty.
_MANIFEST = ".installed-by-grape-moce"
# Every copy of the pack has this file, whatever its folder is called.
_LANDMARK = Path("nodes", "web", "docs", "GraPEPlanIterator.md")


def _warn(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)


def _list_files(root: Path, *folders: str) -> Iterator[str]:
    """Yields the relative path of each file in those folders of `root`, except bytecode."""
    for file in sorted(file for folder in folders for file in (root / folder).rglob("*")):
        if file.is_file() and "__pycache__" not in file.relative_to(root).parts:
            yield file.relative_to(root).as_posix()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


@dataclass
class _Update:
    """One install or update of the pack in `target`."""

    target: Path
    new_digests: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.manifest = self.target / _MANIFEST
        self.previous_digests: dict[str, str] = json.loads(self.manifest.read_bytes() or b"{}")
        numbered = (self.target / "backups" / str(number) for number in count(1))
        self.backup_folder = next(folder for folder in numbered if not folder.exists())

    def _is_untouched(self, name: str) -> bool:
        """Returns whether the file still has the hash that the last install recorded."""
        return self.previous_digests.get(name) == _digest(self.target / name)

    def _was_edited(self, name: str) -> bool:
        """Returns whether the user changed the file, going by its date if no hashes were kept."""
        if self.previous_digests:
            return not self._is_untouched(name)
        return (self.target / name).stat().st_mtime > self.manifest.stat().st_mtime

    def remove(self, name: str) -> None:
        """Deletes a file, or moves it to the backup folder if it may hold the user's changes."""
        if self._is_untouched(name):
            (self.target / name).unlink()
        else:
            (self.backup_folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.target / name).rename(self.backup_folder / name)

    def put(self, source: Path, name: str) -> None:
        """Installs one file. A template that the user edited stays, and ours goes beside it."""
        file, digest = self.target / name, _digest(source)
        if file.is_file() and _digest(file) != digest:
            if name.startswith(_TEMPLATE_FOLDER) and self._was_edited(name):
                updated_name = Path(name).with_stem(f"{file.stem}_updated").as_posix()
                _warn(
                    f"{file} has your changes, so it was kept. Ours is {Path(updated_name).name}."
                )
                self.new_digests[name] = digest
                return self.put(source, updated_name)
            self.remove(name)
        if not file.exists():
            write_file(file, source.read_bytes(), never_ours)
        self.new_digests[name] = digest

    def run(self) -> None:
        """Installs every file, removes obsolete code, and records the hashes."""
        wanted = ["__init__.py", *_list_files(_PACKAGE, *_CODE_FOLDERS, _TEMPLATE_FOLDER)]
        for name in wanted:
            self.put(_PACKAGE / name, name)
        # Users may keep templates of their own beside ours.
        for name in set(_list_files(self.target, *_CODE_FOLDERS)) - set(wanted):
            self.remove(name)
        write_file(self.manifest, json.dumps(self.new_digests, indent=1).encode(), named_by_us)
        if self.backup_folder.exists():
            _warn(f"Files that may hold your changes were moved to {self.backup_folder}.")


def _refuse_clashes(target: Path) -> None:
    """Raises if installing would overwrite this code or a foreign folder, or add a second copy."""
    if target.resolve() == _PACKAGE:
        raise ValueError(
            f"This command is running from {target} itself, so nothing was changed. To update it, "
            "install a newer grape-moce with pip, and run that one's install."
        )
    if target.exists() and not (target / _MANIFEST).exists():
        raise ValueError(f"{target} is there already, and this command did not make it. Move it.")
    for pack in sorted(target.parent.iterdir()):
        if pack != target and pack.suffix != ".disabled" and (pack / _LANDMARK).is_file():
            raise ValueError(
                f"grape-moce is installed already, as {pack}, and ComfyUI would load both. "
                "Nothing was changed. Update that copy, or move it out of custom_nodes."
            )


def install(comfyui: Path) -> Path:
    """Installs the pack in that ComfyUI, and returns the pack's folder.

    It makes a copy, because Windows allows few users to make links.
    """
    packs = comfyui if comfyui.resolve().name == "custom_nodes" else comfyui / "custom_nodes"
    if not packs.is_dir():
        raise ValueError(f"{comfyui} has no custom_nodes folder. Name ComfyUI's own folder.")
    _refuse_clashes(target := packs / "grape-moce")
    if not target.exists():
        write_file(target / _MANIFEST, b"{}", never_ours)
    _Update(target).run()
    return target
