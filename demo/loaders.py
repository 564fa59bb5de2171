"""The demo pack's nodes."""

from comfy_api.latest import ComfyExtension, io

from . import models, reader
from .judge import ExactJudge
from .painter import KeepsDrafts, Marks


class LoadMiniature(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MiniatureLoader",
            "Load Miniature Model",
            "grape-moce demo",
            inputs=[
                io.Combo.Input("model", ["generator", "editor"], tooltip="Both work at 96x96.")
            ],
            outputs=[io.Model.Output(), io.Clip.Output(), io.Vae.Output()],
        )

    @classmethod
    def execute(cls, model: str) -> io.NodeOutput:
        return io.NodeOutput(*models.load(model))


class ExactReader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MiniatureReader",
            "Exact Reader",
            "grape-moce demo",
            description="Reads miniature pictures without a mistake.",
            outputs=[
                io.Custom("GRAPE_MLLM").Output(display_name="mllm"),
                io.Custom("MOCE_SCORER").Output(display_name="scorer"),
                io.Custom("GRAPE_LOCATOR").Output(display_name="locator"),
            ],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(ExactJudge(), ExactJudge(), ExactJudge())


class ShapeQuestions(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MiniatureQuestions",
            "Ask About Each Shape",
            "grape-moce demo",
            description="Writes a checklist that a judge as small as SmolVLM can answer.",
            inputs=[io.String.Input("prompt", force_input=True, tooltip="Names coloured shapes.")],
            outputs=[io.String.Output(display_name="questions")],
        )

    @classmethod
    def execute(cls, prompt: str) -> io.NodeOutput:
        return io.NodeOutput(reader.questions(prompt))


class DraftPainter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "DraftPainter",
            "Draft Painter",
            "grape-moce demo",
            description="A painter that returns each draft as it is, for real pictures with no real model.",
            outputs=[io.Custom("GRAPE_EDITOR").Output(display_name="editor")],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(KeepsDrafts())


class MarkerPainter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            "MarkerPainter",
            "Marker Painter",
            "grape-moce demo",
            description="A painter that turns magenta all that it may change.",
            outputs=[io.Custom("GRAPE_EDITOR").Output(display_name="editor")],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(Marks())


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [LoadMiniature, ExactReader, ShapeQuestions, DraftPainter, MarkerPainter]
