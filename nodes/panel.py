"""The server's side of the panel: the latest runs, and the routes that read them."""

import asyncio
import hashlib
import io
import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiohttp import web
from comfy_execution.graph_utils import is_link
from PIL import Image

from ..common.cache import LRUCache
from ..common.pixels.layers import Picture
from ..common.pixels.pictures import to_pil
from ..editors.editor import Settings
from ..planners.loop.report import panel_view
from ..planners.loop.run import Run
from . import host
from .given import sheet_of
from .graph import Graph

_EVENT = "grape_moce_run"
_runs: "LRUCache[Panel]" = LRUCache(64)
# The latest run of each graph.
_run_ids: LRUCache[str] = LRUCache(64)


def _graph_digest(graph: Graph, node: str) -> bytes:
    """Returns a digest of the node and all that feeds it, ids included."""
    upstream = [(n, graph.class_type(n), graph.inputs(n)) for n in sorted(graph.upstream(node))]
    text = json.dumps([node, upstream], sort_keys=True, default=id)
    return hashlib.sha256(text.encode()).digest()


def _announce(run_id: str, node: str) -> None:
    choices = host.running_prompt().get_node(node)["inputs"].get("choices", "")
    where = {"workflow": host.running_workflow_id(), "prompt": host.running_prompt_id()}
    host.send_to_page(_EVENT, {"run": run_id, "node": node, "choices": choices, **where})


def announce_earlier_run() -> None:
    """Tells the page of this graph's last run, which a node served from the host's cache can't do."""
    node = host.running_node()
    if run_id := _run_ids.get(_graph_digest(Graph(host.running_prompt()), node)):
        _announce(run_id, node)


def _typed_inputs(graph: Graph, node: str) -> dict[str, Any]:
    return {name: value for name, value in graph.inputs(node).items() if not is_link(value)}


@dataclass(frozen=True)
class Panel:
    """What the page shows of a batch. It holds no run, whose models must be free to leave RAM."""

    id: str
    view: dict[str, Any]
    # For each picture of the batch, a function from a step and a part to what its model was given.
    given: dict[int, Callable[[int, int], Image.Image]] = field(default_factory=dict)
    # The settings of the editor and the painter, by role.
    settings: dict[str, Settings] = field(default_factory=dict)

    @classmethod
    def open(cls, graph: Graph, runs: Sequence[Run]) -> "Panel":
        node = host.display_node_id()
        on_page = graph.upstream(node) & graph.prompt.get_original_prompt().keys()
        view = {
            "node": node,
            "prompt_id": host.running_prompt_id(),
            "setup": runs[0].overrides.setup,
            # With these the page can run the very same again, though its seeds have moved on.
            "inputs": {source: _typed_inputs(graph, source) for source in on_page},
            "wires": {source: graph.links(source) for source in on_page},
            "images": list(map(panel_view, runs)),
        }
        panel = cls(uuid.uuid4().hex, view)
        _run_ids.put(_graph_digest(graph, node), panel.id)
        panel._publish()
        return panel

    def show(self, index: int, run: Run) -> None:
        images = self.view["images"]
        images[index] = panel_view(run)
        kind = run.task.tools.painter_kind
        self.given[index] = partial(sheet_of, run.history, kind=kind, settings=self.settings)
        self._publish()

    def _publish(self) -> None:
        _runs.put(self.id, self)
        _announce(self.id, self.view["node"])


async def _get_run(request: web.Request) -> web.Response:
    if not (panel := _runs.get(request.match_info["run"])):
        raise web.HTTPNotFound()
    view = panel.view
    is_unfinished = not all(image["is_done"] for image in view["images"])
    is_running = is_unfinished and host.is_running(view["prompt_id"])
    return web.json_response({**view, "is_running": is_running})


def _encode(picture: Picture, is_whole: bool) -> bytes:
    """Returns a small JPEG, or for the large view a PNG that is exact to the pixel."""
    content = io.BytesIO()
    if is_whole:
        to_pil(picture.load(), max(picture.shape))[0].save(content, "PNG", compress_level=1)
    else:
        picture.view().save(content, "JPEG", quality=92, subsampling=0)
    return content.getvalue()


async def _get_picture(request: web.Request) -> web.Response:
    if not (picture := host.image_store().find(request.match_info["digest"])):
        raise web.HTTPNotFound()
    is_whole = "whole" in request.query
    content = await asyncio.to_thread(_encode, picture, is_whole)
    never_changes = {"Cache-Control": "private, max-age=86400, immutable"}
    kind = "image/png" if is_whole else "image/jpeg"
    return web.Response(body=content, content_type=kind, headers=never_changes)


async def _get_given(request: web.Request) -> web.Response:
    panel, content = _runs.get(request.match_info["run"]), io.BytesIO()
    image, step, part = (int(request.match_info[name]) for name in ("image", "step", "part"))
    if not (panel and panel.settings and image in panel.given):
        raise web.HTTPNotFound()
    attempts = panel.view["images"][image]["attempts"]
    if step >= len(attempts) or part >= len(attempts[step]["given"]):
        raise web.HTTPNotFound()
    (await asyncio.to_thread(panel.given[image], step, part)).save(content, "JPEG", quality=92)
    return web.Response(body=content.getvalue(), content_type="image/jpeg")


def add_routes(routes: web.RouteTableDef) -> None:
    routes.get(run := "/grape_moce/runs/{run:[0-9a-f]{32}}")(_get_run)
    routes.get(run + r"/{image:\d{1,3}}/{step:\d{1,3}}/{part:\d{1,3}}")(_get_given)
    routes.get("/grape_moce/pictures/{digest:[0-9a-f]{64}}")(_get_picture)
