"""The internal node that makes an editor or a painter of the model that drew a picture."""

from typing import Any

from comfy_api.latest import io

from ..editors.editor import max_zoom
from ..editors.families import AUTO, FLUX2_SCHEDULE, Family
from ..editors.painter import CheckpointPainter
from ..editors.recognising import find_family
from ..editors.reference import ReferenceEditor
from . import host
from .base import GRAPH_AND_ID, EditorSocket, Node
from .editors import CATEGORY, painter_settings
from .graph import Graph
from .provenance import model_files
from .stock import run_stock


def _editing_family(model: Any) -> Family | None:
    """Returns the model's family if it both draws and edits, or else None."""
    graph = Graph(host.running_prompt())
    files, loras = model_files(model, graph, graph.links(host.running_node())["model"])
    try:
        family = find_family(AUTO, model.model, files, loras)
    except ValueError:
        return None
    return None if family.architecture == "IP2P" or family.needs_clip_vision else family


class FoundModel(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        names = "steps cfg sampler_name scheduler sampler sigmas guidance negative".split()
        return io.Schema(
            "GraPEFoundModel",
            "Found Model (internal)",
            CATEGORY,
            description="The model that drew a picture. Fix Image adds one by itself.",
            inputs=[
                io.Model.Input("model", tooltip="The sampler's."),
                io.Clip.Input("clip", tooltip="Its text encoder."),
                io.Vae.Input("vae", tooltip="Its VAE."),
                *(
                    io.AnyType.Input(name, optional=True, tooltip="The sampler's.")
                    for name in names
                ),
            ],
            outputs=[EditorSocket.Output(display_name="editor", tooltip="For Fix Image.")],
            hidden=GRAPH_AND_ID,
            # Keeps it out of the menu on every host.
            is_deprecated=True,
        )

    @classmethod
    def run(
        cls, model: Any, clip: Any, vae: Any, sigmas: Any, sampler: Any, **found: Any
    ) -> io.NodeOutput:
        steps, cfg = found["steps"] or len(sigmas) - 1, found["cfg"]
        sampler_name, scheduler = found["sampler_name"] or "", found["scheduler"] or ""
        if family := _editing_family(model):
            settings = family.settings.overridden(
                steps=steps,
                text_guidance=cfg,
                sampler=sampler_name,
                scheduler=scheduler,
                zoom=max_zoom(model),
            )
            sigmas = None if scheduler == FLUX2_SCHEDULE else sigmas
            editor = ReferenceEditor(model, clip, vae, settings, run_stock, family, sigmas=sigmas)
            return io.NodeOutput(editor)
        settings = painter_settings(model, steps, cfg, sampler_name, scheduler)
        negative, guidance = found["negative"] or "", found["guidance"] or 0.0
        own = {"own_sampler": sampler, "own_sigmas": sigmas}
        painter = CheckpointPainter(
            model, clip, vae, settings, run_stock, negative, guidance, **own
        )
        return io.NodeOutput(painter)
