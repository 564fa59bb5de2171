"""The workflow that mends a folder of pictures, and the one that only inspects it."""

from pathlib import Path

from .client import Json
from .prompts import Prompt
from .workflow import Workflow, fix_nodes, prune_to_taps

DEFAULT_WORKFLOW = Path(__file__).parents[1] / "workflows" / "api" / "grape_fix_my_picture.json"


class FixingWorkflow(Workflow):
    """A workflow that mends one loaded picture.

    Its loop's findings tell what changed, so no judge is added.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.loaders) != 1:
            raise ValueError(
                f"The result is made from {len(self.loaders)} Load Image nodes. fix needs one, to "
                "put each picture in."
            )

    @property
    def has_judge(self) -> bool:
        return self.has_score_node

    def prepare_graph(self, prompt: Prompt, seed_offset: int) -> Json:
        """Returns the prepared graph without its savers and previews.

        The copies are the results, so nothing goes to ComfyUI's output folder.
        """
        return prune_to_taps(super().prepare_graph(prompt, seed_offset))


class InspectingWorkflow(FixingWorkflow):
    """A workflow for a dry run. Fix Image has ask_first on, so it inspects but draws nothing."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not fix_nodes(self.graph):
            raise ValueError("A dry run needs a workflow with a Fix Image node.")

    @property
    def has_judge(self) -> bool:
        return False

    @property
    def collected_stages(self) -> list[str]:
        return []

    def prepare_graph(self, prompt: Prompt, seed_offset: int) -> Json:
        graph = super().prepare_graph(prompt, seed_offset)
        for node_id in fix_nodes(graph):
            graph[node_id]["inputs"] |= {"ask_first": True, "choices": ""}
        return graph
