"""The card's routes and nodes."""

import os
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import folder_paths
import nodes as host_nodes
import torch
from aiohttp import web
from comfy import model_management
from comfy_api.latest import ComfyExtension, io
from server import PromptServer

from . import costs
from .ballast import Meter, Scales
from .device import Card
from .locating import ScriptedLocator
from .script import ScriptedEditor, ScriptedJudge, Story

_MLLM, _EDITOR = io.Custom("GRAPE_MLLM"), io.Custom("GRAPE_EDITOR")


class Bench:
    """CARD_NETWORKS is `narrow` for small networks of real architectures, or `full` to weigh them down."""

    def __init__(self) -> None:
        networks = os.environ.get("CARD_NETWORKS")
        if networks:
            from .narrowing import narrow_the_host
            from .small_files import write_small_files

            narrow_the_host()
            write_small_files(Path(folder_paths.models_dir))
        self.scales, self.story = Scales() if networks == "full" else None, Story(mends=True)
        Card().plug_in()

    async def reset(self, request: web.Request) -> web.Response:
        """Plugs in another card, and starts the story and the meter afresh."""
        given = await request.json()
        model_management.unload_all_models()
        costs.costs.clear()
        self.story = Story(given.pop("mends", True))
        Card(**given).plug_in()
        if self.scales:
            self.scales.meter = Meter()
        return web.json_response({})

    async def read(self, request: web.Request) -> web.Response:
        assert self.scales
        return web.json_response(
            {**self.scales.meter.as_json(), "instructions": self.story.instructions}
        )


bench = Bench()


class Judge(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "CardJudge", inputs=[_MLLM.Input("real", optional=True)], outputs=[_MLLM.Output()]
        )

    @classmethod
    def execute(cls, real: Any = None) -> io.NodeOutput:
        return io.NodeOutput(ScriptedJudge(bench.story, real, uuid.uuid4().hex))


class Locator(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema("CardLocator", outputs=[io.Custom("GRAPE_LOCATOR").Output()])

    @classmethod
    def execute(cls) -> io.NodeOutput:
        assert bench.scales
        return io.NodeOutput(ScriptedLocator(bench.story, bench.scales, uuid.uuid4().hex))


class Editor(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema("CardEditor", inputs=[_EDITOR.Input("real")], outputs=[_EDITOR.Output()])

    @classmethod
    def execute(cls, real: Any) -> io.NodeOutput:
        return io.NodeOutput(ScriptedEditor(bench.story, real))


def _counted(name: str, inputs: list[io.Input], output: Any, make: Callable[..., Any]) -> Any:
    def define_schema(cls: Any) -> io.Schema:
        return io.Schema(name, inputs=inputs, outputs=[output.Output()])

    def execute(cls: Any, /, **given: Any) -> io.NodeOutput:
        return io.NodeOutput(make(**given))

    members = {"define_schema": classmethod(define_schema), "execute": classmethod(execute)}
    return type(name, (io.ComfyNode,), members)


def _sam3() -> Any:
    node = host_nodes.NODE_CLASS_MAPPINGS["GraPESam3Locator"]
    return sys.modules[node.__module__].Sam3Locator(*costs.sam3_parts())


def _parks(batch: int, **faults: Any) -> Any:
    return torch.cat([costs.park(**faults) for _ in range(batch)])


_PARK = [*map(io.Int.Input, ("ducks", "batch")), *map(io.String.Input, ("lacks", "miscoloured"))]
_COUNTED = [
    _counted(
        "CountedJudge",
        [_MLLM.Input("real", optional=True)],
        _MLLM,
        lambda real=None: costs.CountedJudge(real),
    ),
    _counted("CountedLocator", [], io.Custom("GRAPE_LOCATOR"), _sam3),
    _counted("CountedEditor", [_EDITOR.Input("real")], _EDITOR, costs.CountedEditor),
    _counted("CountedClip", [io.Clip.Input("clip")], io.Clip, costs.counting_texts),
    _counted("ParkVae", [io.Int.Input("failures")], io.Vae, costs.ParkVae),
    _counted("CountedPark", _PARK, io.Image, _parks),
]


async def _read_costs(request: web.Request) -> web.Response:
    return web.json_response(costs.costs)


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        PromptServer.instance.routes.post("/card")(bench.reset)
        PromptServer.instance.routes.get("/card")(bench.read)
        PromptServer.instance.routes.get("/costs")(_read_costs)
        return [Judge, Locator, Editor, *_COUNTED]
