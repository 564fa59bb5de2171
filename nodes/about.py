"""The route through which `grape-moce check` asks a server about the pack."""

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
def _build_hash() -> str:
    """Returns a hash of the pack's code, which tells releases apart however they were installed."""
    files = sorted(file for package in _PACKAGES for file in (_ROOT / package).rglob("*.py"))
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _front_end_version() -> str:
    """Returns the installed front end's version. The host reports only the one that it asks for."""
    if args.front_end_root or args.front_end_version != DEFAULT_VERSION_STRING:
        return "as named on ComfyUI's command line"
    return version("comfyui-frontend-package")


async def _about(request: web.Request) -> web.Response:
    """Returns the build, the front end, and which of the host's private names were found."""
    adapters = [
        {
            "name": private_name.path,
            "is_needed": private_name.is_needed,
            "is_found": private_name.find() is not None,
            "without": private_name.without,
        }
        for private_name in compat.PRIVATE_NAMES
    ]
    return web.json_response(
        {"build": _build_hash(), "front_end": _front_end_version(), "adapters": adapters}
    )


def add_routes(routes: web.RouteTableDef) -> None:
    routes.get("/grape_moce/about")(_about)
