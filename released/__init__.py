"""Keeps the Python names of earlier releases working from the paths that they had."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_PACKAGE = __name__.rpartition(".")[0]

_NOW_IN_SEEING = """faithfulness findings geometry inspector locators locators.asking
    locators.detectors locators.sam3 marking questions reliability witnesses""".split()
_NOW_IN_TELLING = "choices", "history", "view"
_WORDING = ["planners.repairs.sentence", "planners.repairs.new_picture"]
_MATCHING = ["planners.checks.steps", "planners.english.steps"]
# Each released module, and where its names are now.
MOVED = {
    "common.sheets": ["released.plot"],
    "demo.graph": ["harness.graph"],
    "demo.server": ["harness.server"],
    "editors.families": ["editors.recognising"],
    "planners.api": ["planners.mllms.api"],
    "planners.beliefs": ["released.beliefs"],
    "planners.checklist": ["planners.checks.checklist", "planners.seeing.faithfulness"],
    **{f"planners.checks.{name}": [f"planners.seeing.{name}"] for name in _NOW_IN_SEEING},
    "planners.checks.boxes": ["common.boxes", "planners.seeing.locator"],
    "planners.checks.english": ["released.english"],
    **{f"planners.checks.{name}": [f"planners.english.{name}"] for name in ("phrases", "setting")},
    "planners.checks.repairs": ["planners.repairs.words"],
    "planners.faithfulness": ["planners.seeing.faithfulness", "planners.grading"],
    "planners.from_clip": ["planners.mllms.from_clip"],
    "planners.history": ["planners.telling.history"],
    "planners.local": ["planners.mllms.local"],
    "planners.loop": ["planners.loop.run", "planners.loop.state"],
    "planners.loop.comparing": ["planners.seeing.comparing"],
    **{f"planners.loop.{name}": [f"planners.telling.{name}"] for name in _NOW_IN_TELLING},
    "planners.loop.matching": _MATCHING,
    "planners.loop.wording": _WORDING,
    "planners.ollama": ["planners.mllms.ollama"],
    "planners.phrases": ["planners.english.phrases"],
    "planners.policy": ["released.policy"],
    "planners.profiles": ["planners.mllms.profiles"],
    "planners.quiz": ["planners.mllms.quiz"],
    "planners.transport": ["planners.mllms.transport"],
    "planners.wording": [*_WORDING, *_MATCHING],
}
# The names that have changed, in a module that has stayed.
RENAMED = {"moce.sampling": {"Easel": "StagedSampler"}}


def forwarding(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module, which finds the names that have left it."""

    def find(name: str) -> Any:
        # `from package import module` asks for an attribute first, perhaps in mid-import.
        if not name.startswith("__") and not _is_submodule(module, name):
            released = module.removeprefix(f"{_PACKAGE}.")
            if new_name := RENAMED.get(released, {}).get(name):
                return getattr(sys.modules[module], new_name)
            for place in MOVED.get(released, ()):
                if hasattr(home := import_module(f"{_PACKAGE}.{place}"), name):
                    return getattr(home, name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


def _is_submodule(module: str, name: str) -> bool:
    folders = vars(sys.modules[module]).get("__path__")
    return bool(folders) and PathFinder.find_spec(name, folders) is not None


class _MovedModules:
    """Asked last, so only for a module that has no file any more."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        is_moved = name.startswith(f"{_PACKAGE}.") and name.removeprefix(f"{_PACKAGE}.") in MOVED
        # Any may have been a package.
        return ModuleSpec(name, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = forwarding(module.__name__)


def keep_paths() -> None:
    sys.meta_path.append(_MovedModules())
