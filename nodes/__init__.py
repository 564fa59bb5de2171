"""The nodes, and everything that knows ComfyUI's node API, graph and folders."""

from comfy_api.latest import ComfyExtension, io
from server import PromptServer

from ..common.secrecy import without_typed_keys
from . import (
    about,
    auto_sampler,
    concepts,
    editing,
    editors,
    fix,
    found_model,
    locators,
    mllms,
    panel,
    planning,
    sampling,
    scoring,
)
from .open_loop import end, iterator, passes

NODES: list[type[io.ComfyNode]] = [
    fix.FixImage,
    auto_sampler.AutoSampler,
    planning.MLLMPlan,
    iterator.PlanIterator,
    end.PlanIteratorEnd,
    sampling.TwoStageSampler,
    mllms.Local,
    mllms.Api,
    mllms.FromClip,
    locators.LoadLocator,
    locators.LocatorFromSam3,
    locators.LocatorFromMLLM,
    planning.MakeChecklist,
    planning.PlanFromText,
    editors.MakeEditor,
    editors.MakePainter,
    editing.InstructEdit,
    editing.KeepUnchanged,
    editors.LoadEditor,
    editors.LoadDiffusersEditor,
    editors.EditorFromModel,
    concepts.FindConcepts,
    concepts.LoadScorer,
    concepts.ScorerFromMLLM,
    sampling.Guider,
    scoring.ScoreImage,
    scoring.ConceptBalance,
    scoring.PickBest,
    passes.Pass,
    passes.Result,
    found_model.FoundModel,
]


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        # This is done here because older hosts call no on_load. Some programs run no server.
        if server := getattr(PromptServer, "instance", None):
            server.add_on_prompt_handler(without_typed_keys)
            panel.add_routes(server.routes)
            about.add_routes(server.routes)
        return NODES
