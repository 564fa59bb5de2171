"""Which of a search's shortcuts are safe on a patched model. In doubt, a shortcut is not taken."""

from typing import Any

# These run on a replayed prediction just as on a fresh one.
_GUIDANCE_HOOKS = {"sampler_cfg_function", "sampler_pre_cfg_function", "sampler_post_cfg_function"}
_HARMLESS_OPTIONS = {
    "transformer_options",
    "disable_cfg1_optimization",
    "denoise_mask_function",
    "torch_compile_kwargs",
}
# Facts that a model states about itself, for painters to read.
_METADATA_OPTIONS = {"max_zoom", "resolution"}
_HARMLESS_WRAPPERS = {"torch.compile"}
_HARMLESS_OBJECTS = {"model_sampling", "manual_cast_dtype"}


def _holds_anything(options: Any) -> bool:
    """Returns whether a value, or any leaf of a nested dict, is non-empty."""
    if isinstance(options, dict):
        return any(map(_holds_anything, options.values()))
    return bool(options)


def can_replay(guider: Any) -> bool:
    """Returns whether stored predictions may stand in for this guider's model.

    A patch inside the model may keep state, as a cache or a keyframe does, or draw random numbers.
    """
    model, options = guider.model_patcher, guider.model_patcher.model_options
    has_hooks = any("hooks" in part for conds in guider.original_conds.values() for part in conds)
    return not (
        has_hooks
        or options.keys() - _HARMLESS_OPTIONS - _METADATA_OPTIONS - _GUIDANCE_HOOKS
        or model.object_patches.keys() - _HARMLESS_OBJECTS
        or _holds_anything(options["transformer_options"])
        or any(
            wrappers[key]
            for wrappers in model.wrappers.values()
            for key in wrappers.keys() - _HARMLESS_WRAPPERS
        )
    )


def can_mix_stages(guider: Any) -> bool:
    """Returns whether the images of a batch may be at different stages in one call.

    A guidance hook rules that out, since it is given one stage's conditioning for them all.
    """
    return can_replay(guider) and not guider.model_patcher.model_options.keys() & _GUIDANCE_HOOKS
