"""What a search may not do to a patched model. Where in doubt, it gives up the saving."""

from typing import Any

# These run on a replayed prediction just as on a fresh one.
_GUIDANCE_HOOKS = {"sampler_cfg_function", "sampler_pre_cfg_function", "sampler_post_cfg_function"}
_HARMLESS_OPTIONS = {
    "transformer_options",
    "disable_cfg1_optimization",
    "denoise_mask_function",
    "torch_compile_kwargs",
}
# What a model says of itself, for painters.
_NOTES = {"max_zoom", "resolution"}
_HARMLESS_WRAPPERS = {"torch.compile"}
_HARMLESS_OBJECTS = {"model_sampling", "manual_cast_dtype"}


def _holds_anything(options: Any) -> bool:
    return (
        any(map(_holds_anything, options.values())) if isinstance(options, dict) else bool(options)
    )


def can_replay(guider: Any) -> bool:
    """A patch inside the model may keep state, as a cache or a keyframe does, or draw random numbers."""
    model, options = guider.model_patcher, guider.model_patcher.model_options
    has_hooks = any("hooks" in part for own in guider.original_conds.values() for part in own)
    return not (
        has_hooks
        or options.keys() - _HARMLESS_OPTIONS - _NOTES - _GUIDANCE_HOOKS
        or model.object_patches.keys() - _HARMLESS_OBJECTS
        or _holds_anything(options["transformer_options"])
        or any(
            own[key] for own in model.wrappers.values() for key in own.keys() - _HARMLESS_WRAPPERS
        )
    )


def can_mix_stages(guider: Any) -> bool:
    """Whether images of a batch may be at different stages: a hook is told of one stage for them all."""
    return can_replay(guider) and not guider.model_patcher.model_options.keys() & _GUIDANCE_HOOKS
