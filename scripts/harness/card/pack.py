"""The card's routes and nodes."""

import os
import uuid
from pathlib import Path
from typing import Any

import folder_paths
from aiohttp import web
from comfy import model_management
from comfy_api.latest import ComfyExtension, io
from server import PromptServer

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


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        PromptServer.instance.routes.post("/card")(bench.reset)
        PromptServer.instance.routes.get("/card")(bench.read)
        return [Judge, Locator, Editor]
