"""Compiles the card, once for each version of torch."""

import hashlib
import os
import subprocess
from pathlib import Path

import torch
from filelock import FileLock

CACHE = Path(os.environ.get("GRAPE_MOCE_CACHE", Path.home() / ".cache" / "grape-moce")) / "card"
_SOURCE = Path(__file__).with_name("device.cpp")


def library() -> Path:
    version = hashlib.sha256(torch.__version__.encode() + _SOURCE.read_bytes()).hexdigest()[:12]
    built, home = CACHE / f"card-{version}.so", Path(torch.__file__).parent
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "building.lock"):
        if not built.exists():
            draft = built.with_suffix(".part")
            compiling = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", f"-I{home / 'include'}"]
            linking = [f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu", f"-Wl,-rpath,{home / 'lib'}"]
            subprocess.run([*compiling, _SOURCE, "-o", draft, *linking], check=True)
            draft.rename(built)
    return built
