"""What `grape-moce check` asks a server about the pack."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from aiohttp import web
from comfy.cli_args import DEFAULT_VERSION_STRING, args

from ..common import compat

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("common", "editors", "moce", "nodes", "planners")


@cache
def _build() -> str:
    """Tells one release's code from another's, however it was installed."""
    files = sorted(file for package in _PACKAGES for file in (_ROOT / package).rglob("*.py"))
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _front_end() -> str:
    """The host itself tells only which one it asks for."""
    if args.front_end_root or args.front_end_version != DEFAULT_VERSION_STRING:
        return "as named on ComfyUI's command line"
    return version("comfyui-frontend-package")


async def _about(request: web.Request) -> web.Response:
    adapters = [
        {"name": own.path, "is_found": own.find() is not None, "without": own.without}
        for own in compat.EVERY
    ]
    return web.json_response({"build": _build(), "front_end": _front_end(), "adapters": adapters})


def add_routes(routes: web.RouteTableDef) -> None:
    routes.get("/grape_moce/about")(_about)
