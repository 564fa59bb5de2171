"""The nodes, and everything that knows ComfyUI's node API, graph and folders."""

from comfy_api.latest import ComfyExtension, io

from . import concepts, editing, loop, mllms, planning, sampling, scoring

NODES: list[type[io.ComfyNode]] = [
    planning.MLLMPlan,
    loop.PlanIterator,
    loop.PlanIteratorEnd,
    sampling.TwoStageSampler,
    mllms.Local,
    mllms.Api,
    mllms.FromClip,
    planning.MakeChecklist,
    planning.PlanFromText,
    editing.InstructEdit,
    editing.KeepUnchanged,
    editing.LoadEditor,
    editing.LoadDiffusersEditor,
    editing.EditorFromModel,
    concepts.FindConcepts,
    concepts.LoadScorer,
    concepts.ScorerFromMLLM,
    sampling.Guider,
    scoring.ScoreImage,
    scoring.ConceptBalance,
    scoring.PickBest,
    loop.Pass,
]


class Extension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
