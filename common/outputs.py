"""The names of nodes' outputs, for programs that write graphs. A test holds them to the schemas."""

_LOOP_RESULT = "image history report attempts scores"
_NAMES = {
    "GraPEFixImage": _LOOP_RESULT,
    "GraPEPlanIteratorEnd": _LOOP_RESULT,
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
OUTPUTS = {kind: names.split() for kind, names in _NAMES.items()}


def output_index(kind: str, name: str) -> int:
    return OUTPUTS[kind].index(name)
