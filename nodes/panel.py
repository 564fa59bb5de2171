"""The server's side of the panel: the latest runs, and two routes that read them."""

import asyncio
import hashlib
import io
import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from comfy_execution.graph_utils import is_link

from ..common.cache import LRUCache
from ..common.pixels.pictures import to_pil
from ..planners.loop.image_store import StoredImage
from ..planners.loop.state import Run
from ..planners.loop.view import view
from . import host
from .graph import Graph

_EVENT = "grape_moce_run"
_LONGEST_SIDE = 1024
_runs: LRUCache[dict[str, Any]] = LRUCache(64)
# The latest run of each graph.
_run_ids: LRUCache[str] = LRUCache(64)


def _as_typed(graph: Graph, node: str) -> bytes:
    described = [(own, graph.kind(own), graph.inputs(own)) for own in sorted(graph.upstream(node))]
    return hashlib.sha256(
        json.dumps([node, described], sort_keys=True, default=id).encode()
    ).digest()


def _announce(run_id: str, node: str) -> None:
    where = {"workflow": host.running_workflow_id(), "prompt": host.running_prompt_id()}
    host.tell_page(_EVENT, {"run": run_id, "node": node, **where})


def announce_earlier_run() -> None:
    """Before the host decides whether to run the node: from its cache, it would say nothing."""
    node = host.running_node()
    if run_id := _run_ids.get(_as_typed(Graph(host.running_prompt()), node)):
        _announce(run_id, node)


def _typed_inputs(graph: Graph, nodes: set[str]) -> dict[str, dict[str, Any]]:
    """Of the nodes that the page knows."""
    original = graph.prompt.get_original_prompt()
    return {
        node: {name: value for name, value in graph.inputs(node).items() if not is_link(value)}
        for node in nodes & original.keys()
    }


def _wires(graph: Graph, nodes: set[str]) -> dict[str, dict[str, Any]]:
    known = graph.prompt.get_original_prompt().keys()
    return {node: dict(graph.links(node)) for node in nodes & known}


@dataclass(frozen=True)
class Panel:
    """Holds no run itself: a run holds its models, which must be free to leave RAM."""

    id: str
    shown: dict[str, Any]

    @classmethod
    def open(cls, graph: Graph, runs: Sequence[Run], tags: Sequence[str]) -> "Panel":
        node = host.shown_node()
        shown = {
            "node": node,
            "prompt_id": host.running_prompt_id(),
            "setup": runs[0].helm.setup,
            # With these the page can run the very same again, though its seeds have moved on.
            "inputs": _typed_inputs(graph, graph.upstream(node)),
            "wires": _wires(graph, graph.upstream(node)),
            "images": [{"tag": tag, **view(run)} for run, tag in zip(runs, tags, strict=True)],
        }
        panel = cls(uuid.uuid4().hex, shown)
        _run_ids.put(_as_typed(graph, node), panel.id)
        panel._publish()
        return panel

    def show(self, index: int, run: Run) -> None:
        images = self.shown["images"]
        images[index] = images[index] | view(run)
        self._publish()

    def _publish(self) -> None:
        _runs.put(self.id, self.shown)
        _announce(self.id, self.shown["node"])


async def _get_run(request: web.Request) -> web.Response:
    if not (shown := _runs.get(request.match_info["run"])):
        raise web.HTTPNotFound()
    is_unfinished = not all(image["is_done"] for image in shown["images"])
    is_running = is_unfinished and host.is_running(shown["prompt_id"])
    return web.json_response({**shown, "is_running": is_running})


def _encoded(picture: StoredImage, is_whole: bool) -> bytes:
    """Whole, it is exact to the pixel, for the large view."""
    content = io.BytesIO()
    if is_whole:
        to_pil(picture.load(), max(picture.shape))[0].save(content, "PNG", compress_level=1)
    else:
        to_pil(picture.load(), _LONGEST_SIDE)[0].save(content, "JPEG", quality=92, subsampling=0)
    return content.getvalue()


async def _get_picture(request: web.Request) -> web.Response:
    if not (picture := host.image_store().find(request.match_info["digest"])):
        raise web.HTTPNotFound()
    is_whole = "whole" in request.query
    content = await asyncio.to_thread(_encoded, picture, is_whole)
    never_changes = {"Cache-Control": "private, max-age=86400, immutable"}
    kind = "image/png" if is_whole else "image/jpeg"
    return web.Response(body=content, content_type=kind, headers=never_changes)


def add_routes(routes: web.RouteTableDef) -> None:
    routes.get("/grape_moce/runs/{run:[0-9a-f]{32}}")(_get_run)
    routes.get("/grape_moce/pictures/{digest:[0-9a-f]{64}}")(_get_picture)
