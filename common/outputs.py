"""The names of nodes' outputs, for code that writes graphs. A test checks them against schemas."""

_LOOP_OUTPUTS = "image history report attempts scores"
_NAMES = {
    "GraPEFixImage": _LOOP_OUTPUTS,
    "GraPEPlanIteratorEnd": _LOOP_OUTPUTS,
    "GraPEPlanIterator": "loop image instruction seed step prompt region draft description strength",
    "GraPEPlan": "plan steps verdict analysis step_list",
    "GraPEScoreImage": "dsg dsg_independent fraction full_mark grade scores sheet report soft_tifa",
    "MoCEConcepts": "concepts first_prompt middle_prompt summary",
    "MoCESampler": "latent probes switch_step report verdict",
    "MoCEAutoSampler": "latent probes switch_step report verdict plain",
    "MoCEConceptBalance": "first second difference scores report",
    "MiniatureLoader": "MODEL CLIP VAE",
    "MiniatureReader": "mllm scorer locator",
    "CheckpointLoaderSimple": "MODEL CLIP VAE",
    "GetImageSize": "width height",
    "LoadImage": "IMAGE MASK",
}
OUTPUTS = {node_id: names.split() for node_id, names in _NAMES.items()}


def output_index(node_id: str, name: str) -> int:
    return OUTPUTS[node_id].index(name)
