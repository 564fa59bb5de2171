"""The templates' subgraphs, each as a blueprint for people's own graphs."""

from collections.abc import Iterator

from ...evaluation.client import Json

DESCRIPTIONS = {
    "Load Judge": "A vision-language model that checks pictures, for Fix Image and MoCE.",
    "Load Judge and Locator": "The judge, and SAM 3 to find and outline things, for Fix Image.",
    "Load Klein": "FLUX.2 Klein with its text encoder and VAE, for drawing and for Make Editor.",
    "Load Qwen-Image-Edit": "Qwen-Image-Edit 2509 with its 4-step LoRA, for Make Editor.",
    "Load Z-Image": "Z-Image Turbo with its text encoder and VAE.",
    "Draw with Klein": "Draws a prompt with FLUX.2 Klein, in 4 steps.",
    "Draw with Z-Image": "Draws a prompt with Z-Image Turbo, in 8 steps.",
    "Edit with Klein": "One edit, for use between Plan Iterator and its End node.",
    "Inpaint a draft": "Finishes Plan Iterator's draft inside its region, with any model.",
}


def blueprints(workflow: Json) -> Iterator[tuple[str, Json]]:
    """A blueprint is a workflow that holds one unwired subgraph node."""
    for subgraph in workflow.get("definitions", {}).get("subgraphs", ()):
        if description := DESCRIPTIONS.get(subgraph["name"]):
            (node,) = (node for node in workflow["nodes"] if node["type"] == subgraph["id"])
            unwired = {
                "inputs": [{**slot, "link": None} for slot in node["inputs"]],
                "outputs": [{**slot, "links": []} for slot in node["outputs"]],
            }
            parts = {
                "nodes": [node | unwired],
                "links": [],
                "groups": [],
                "definitions": {"subgraphs": [subgraph | {"category": "grape-moce"}]},
                "extra": {"BlueprintDescription": description},
            }
            yield subgraph["name"], workflow | parts
