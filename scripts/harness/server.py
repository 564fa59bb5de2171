"""Starts a real ComfyUI with this pack in it, in a folder of its own."""

import importlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...evaluation.client import Server

ROOT = Path(__file__).resolve().parents[2]
PACKS = {"grape-moce": ROOT, "grape-moce-demo": ROOT / "demo"}
_START_LIMIT = 300


@dataclass(frozen=True)
class LocalServer(Server):
    folder: Path
    process: subprocess.Popen[bytes]

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text(errors="replace")


def host_folder() -> Path:
    return Path(os.environ["COMFYUI_PATH"])


def import_host() -> None:
    """Makes `comfy` importable in this process, on the CPU unless there is a GPU."""
    import torch

    sys.path.insert(0, str(host_folder()))
    # Before the host's nodes.py hides it behind comfy/utils.py, as in the host's own main.py.
    importlib.import_module("utils")
    from comfy.cli_args import args

    args.cpu = not torch.cuda.is_available()
    args.use_pytorch_cross_attention = True


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _link(link: Path, target: Path) -> None:
    if os.name == "nt":  # Unlike a symbolic link, a junction needs no privilege.
        subprocess.run(["cmd", "/c", "mklink", "/J", link, target], check=True)
    else:
        link.symlink_to(target)


@contextmanager
def serve(
    folder: Path,
    packs: Mapping[str, Path] = PACKS,
    flags: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Iterator[LocalServer]:
    import torch

    for part in ("custom_nodes", "input", "user"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name, pack in packs.items():
        _link(folder / "custom_nodes" / name, pack)
    port = free_port()
    command = [sys.executable, "main.py", f"--port={port}", f"--base-directory={folder.resolve()}"]
    command += ["--disable-api-nodes", "--database-url=sqlite:///:memory:"]
    command += ["--use-pytorch-cross-attention", *flags]
    if front_end := os.environ.get("FRONT_END"):
        command.append(f"--front-end-root={front_end}")
    if not torch.cuda.is_available():
        command.append("--cpu")
    # The pack must load as it does for users: from its folder, and not from our search path.
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONSAFEPATH")}
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            command,
            cwd=host_folder(),
            env={**inherited, **(variables or {})},
            stdout=log,
            stderr=log,
        )
    server, deadline = (
        LocalServer(f"http://127.0.0.1:{port}", folder, process),
        time.time() + _START_LIMIT,
    )
    try:
        while server.connection_problem():
            if process.poll() is not None or time.time() > deadline:
                raise RuntimeError(f"ComfyUI did not start:\n{server.log[-3000:]}")
            time.sleep(0.1)
        yield server
    finally:
        process.kill()
        process.wait()


def has_todays_models() -> bool:
    """Whether the host has Klein's text encoder and Qwen3-VL."""
    return (host_folder() / "comfy" / "text_encoders" / "qwen3vl.py").exists()


def serve_with_card(
    folder: Path,
    networks: str = "",
    packs: Mapping[str, Path] = PACKS,
    variables: Mapping[str, str] | None = None,
) -> AbstractContextManager[LocalServer]:
    """On the emulated card. `networks` is `narrow` or `full`, for small files of today's models."""
    from .card.building import library

    library()
    own = {**(variables or {}), "CARD_NETWORKS": networks}
    return serve(folder, {**packs, "card": ROOT / "scripts" / "harness" / "card"}, ["--cpu"], own)
