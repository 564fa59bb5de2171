"""How ComfyUI's own templates run each editor, as of comfyui-workflow-templates-json 0.1.123."""

from dataclasses import dataclass, field, replace

WORDS = "Add a duck"
FLAWS = "blurry, deformed, poor quality"
SIDE = 128
SIZE = {"width": SIDE, "height": SIDE}


def grown(name, pictures, first):
    return {f"images.{name}{number}": own for number, own in enumerate(pictures, first)}


def texts(graph, model, negative=""):
    encoded = (graph.add("CLIPTextEncode", clip=model.clip, text=own) for own in (WORDS, negative))
    return dict(zip(("positive", "negative"), encoded, strict=True))


def referred(empty, negative=""):
    def told(graph, model, pictures):
        both = texts(graph, model, negative)
        unseeing = both["negative"]
        for picture in pictures:
            latent = graph.add("VAEEncode", pixels=picture, vae=model.vae)
            for side, text in both.items():
                both[side] = graph.add("ReferenceLatent", conditioning=text, latent=latent)
        return *both.values(), graph.add(empty, **SIZE, batch_size=1), unseeing

    return told


def seen_by(node, shown, empty=None, negative="", **fixed):
    def told(graph, model, pictures):
        seeing = {"clip": model.clip, "vae": model.vae, **shown(pictures), **fixed}
        both = [graph.add(node, prompt=text, **seeing) for text in (WORDS, negative)]
        if empty:
            return *both, graph.add(empty, **SIZE, batch_size=1), None
        return *both, graph.add("VAEEncode", pixels=pictures[0], vae=model.vae), None

    return told


def at_once(node, empty=None, **fixed):
    def told(graph, model, pictures):
        seeing = {"clip": model.clip, "vae": model.vae, **grown("image_", pictures, 1), **fixed}
        one = graph.add(node, prompt=WORDS, negative_prompt="", **seeing)
        return one[0], one[1], graph.add(empty, **SIZE, batch_size=1) if empty else one[2], None

    return told


def pix2pix(unseeing):
    def told(graph, model, pictures):
        both = texts(graph, model, FLAWS)
        one = graph.add("InstructPixToPixConditioning", **both, vae=model.vae, pixels=pictures[0])
        return one[0], one[1], one[2], both[unseeing]

    return told


def o1(graph, model, pictures):
    images = grown("image_", pictures, 1)
    one = graph.add("HiDreamO1ReferenceImages", **texts(graph, model), **images)
    return one[0], one[1], graph.add("EmptyHiDreamO1LatentImage", **SIZE, batch_size=1), None


def video(node, length):
    def told(graph, model, pictures):
        (picture,) = pictures
        seen = graph.add("CLIPVisionEncode", clip_vision=model.vision, image=picture, crop="none")
        start = {"vae": model.vae, "start_image": picture, "clip_vision_output": seen}
        both = texts(graph, model, FLAWS)
        one = graph.add(node, **both, **start, **SIZE, length=length, batch_size=1)
        return one[0], one[1], one[2], None

    return told


@dataclass(frozen=True)
class Official:
    file: str
    # The host's class.
    kind: str
    steps: int
    cfg: float
    told: object
    sampler: str = "euler"
    scheduler: str = "simple"
    patches: dict = field(default_factory=dict)
    guidance: float | None = None
    method: str | None = None
    second_cfg: float | None = None
    schedule_patches: dict = field(default_factory=dict)
    lcm: tuple = ()
    sigmas: str = ""
    lora: str = ""
    takes_references: bool = True


def shift(by):
    return {"ModelSamplingAuraFlow": {"shift": by}}


NORM = {"CFGNorm": {"strength": 1.0}}
ONE = seen_by("TextEncodeQwenImageEdit", lambda own: {"image": own[0]})
PLUS = seen_by(
    "TextEncodeQwenImageEditPlus", lambda own: {f"image{n}": one for n, one in enumerate(own, 1)}
)
KLEIN = Official(
    "flux-2-klein-4b-fp8", "Flux2", 4, 1.0, referred("EmptyFlux2LatentImage"), scheduler="flux2"
)
DEV = replace(KLEIN, file="flux2_dev_fp8mixed", steps=20, guidance=4.0)
FLUX3 = replace(KLEIN, kind="Flux3", scheduler="simple")
QWEN = Official(
    "qwen_image_edit_2509_fp8_e4m3fn", "QwenImage", 20, 4.0, PLUS, patches=shift(3.0) | NORM
)
LATER_QWEN = replace(QWEN, steps=40, patches=shift(3.1) | NORM)
QWEN_21 = Official(
    "qwen_image_2.1_bf16",
    "QwenImage21",
    25,
    1.0,
    at_once("TextEncodeQwenImage21", resolution=0),
    patches={"QwenImage21Cache": {"device": "auto", "dtype": "default"}},
)
MAGE = Official(
    "mage_flow_edit_bf16",
    "MageFlow",
    30,
    5.0,
    at_once("TextEncodeMageFlowEdit", **SIZE, batch_size=1),
)
FIBO = Official("fibo2_dev_int8_convrot", "Fibo2", 50, 5.0, at_once("TextEncodeFibo2", **SIZE))
SEAMS = {"start_percent": 0.8, "end_percent": 1.0, "pattern": "single_shift"}
SEAMS |= {"passes": "ramp_2_4", "blend": "median", "strength": 1.0}
ROPE = {
    "scale_x": 1.0,
    "shift_x": 0.0,
    "scale_y": 1.0,
    "shift_y": 0.0,
    "scale_t": 7.0,
    "shift_t": 0.0,
}
SKIPPED = {"double_layers": "", "single_layers": "22", "start_percent": 0.0, "end_percent": 1.0}
MING_SHIFT = {"max_shift": 1.15, "base_shift": 0.5, "width": 1024, "height": 1024}
ALONE = {"takes_references": False}

OFFICIAL = {
    "FLUX.2 Klein": KLEIN,
    "FLUX.2 Klein base": replace(KLEIN, file="flux-2-klein-base-4b-fp8", steps=20, cfg=5.0),
    "FLUX.2 Klein KV": replace(KLEIN, file="flux-2-klein-9b-kv-fp8", patches={"FluxKVCache": {}}),
    "FLUX.2 dev": DEV,
    "FLUX.2 dev + Turbo": replace(DEV, steps=8, lora="Flux_2-Turbo-LoRA_comfyui"),
    "FLUX.3 Klein": replace(FLUX3, file="flux3-image-klein-bf16", steps=16),
    "FLUX.3 Klein base": replace(FLUX3, file="flux3-image-klein-base-bf16", steps=50),
    "FLUX.1 Kontext": Official(
        "flux1-dev-kontext", "Flux", 20, 1.0, referred("EmptySD3LatentImage"), guidance=2.5, **ALONE
    ),
    "Qwen-Image-Edit": replace(QWEN, file="qwen_image_edit_fp8_e4m3fn", cfg=2.5, told=ONE, **ALONE),
    "Qwen-Image-Edit 2509": QWEN,
    "Qwen-Image-Edit 2509 + Lightning": replace(
        QWEN, steps=4, cfg=1.0, lora="Qwen-Image-Edit-2509-Lightning-4steps-V1.0-bf16"
    ),
    "Qwen-Image-Edit 2511": replace(
        LATER_QWEN, file="qwen_image_edit_2511_bf16", method="index_timestep_zero"
    ),
    "FireRed-Image-Edit 1.1": replace(LATER_QWEN, file="FireRed-Image-Edit-1.1"),
    "Qwen-Image 2.1": QWEN_21,
    "Qwen-Image 2.1 Turbo": replace(
        QWEN_21,
        file="qwen_image_2.1_turbo_bf16",
        steps=8,
        sigmas="1.0, 0.978453, 0.95418, 0.926626, 0.89508, 0.845148, 0.704534, 0.414568, 0.0",
    ),
    "LongCat-Image-Edit": Official(
        "longcat_image_edit_bf16",
        "LongCatImage",
        50,
        4.5,
        ONE,
        guidance=4.5,
        method="index",
        **ALONE,
    ),
    "Boogu-Image-Edit": Official(
        "boogu_image_edit_fp8_scaled",
        "Boogu",
        25,
        3.5,
        at_once("TextEncodeBooguEdit", "EmptyLatentImage"),
        "dpmpp_2m",
        schedule_patches=shift(3.16),
    ),
    "JoyImage-Edit": Official(
        "joyai_image_edit_int8_convrot",
        "JoyImage",
        40,
        4.0,
        seen_by(
            "TextEncodeJoyImageEdit", lambda own: grown("image", own, 0), "EmptySD3LatentImage"
        ),
        scheduler="normal",
        patches={"CFGNorm": {"strength": 1.0, "pre_cfg": True}},
    ),
    "Mage-Flow-Edit": MAGE,
    "Mage-Flow-Edit Turbo": replace(MAGE, file="mage_flow_edit_turbo_bf16", steps=4, cfg=1.0),
    "OmniGen2": Official(
        "omnigen2_fp16", "Omnigen2", 20, 5.0, referred("EmptySD3LatentImage", FLAWS), second_cfg=2.0
    ),
    "Fibo 2": FIBO,
    "Fibo 2 Edit Turbo": replace(FIBO, file="fibo2_edit_turbo_bf16", steps=4, cfg=1.0),
    "Ming-Image Design": Official(
        "ming_image_0.1_design_int8_convrot",
        "MingImage",
        12,
        1.0,
        seen_by("TextEncodeMingImageEdit", lambda own: grown("image_", own, 1), "EmptyLatentImage"),
        "lcm",
        patches={"ModelSamplingFlux": MING_SHIFT},
        lcm=(1.02, 1.0, 0.0),
    ),
    "MOSS-Image, with its edit LoRA": Official(
        "moss_image_sft_bf16",
        "MOSSImage",
        30,
        4.0,
        seen_by(
            "TextEncodeMOSSImageEdit",
            lambda own: grown("image_", own, 0),
            "EmptyFlux2LatentImage",
            FLAWS,
            edit_format="Moss-Image-Edit",
        ),
        scheduler="normal",
        patches={"SkipLayerGuidanceDiTSimple": SKIPPED},
        lora="moss_image_edit_lora_rank_64_bf16",
    ),
    "HiDream-E1.1": Official(
        "hidream_e1_1_bf16",
        "HiDream",
        20,
        3.0,
        pix2pix("positive"),
        patches=NORM,
        second_cfg=1.5,
        **ALONE,
    ),
    "HiDream-E1": Official(
        "hidream_e1_full_bf16",
        "HiDream",
        28,
        5.0,
        pix2pix("negative"),
        scheduler="normal",
        second_cfg=2.0,
        **ALONE,
    ),
    "HiDream-O1": Official(
        "hidream_o1_image_bf16",
        "HiDreamO1",
        40,
        5.0,
        o1,
        "dpmpp_2m_sde_gpu",
        "normal",
        {"ModelNoiseScale": {"noise_scale": 8.0}, "HiDreamO1PatchSeamSmoothing": SEAMS},
    ),
    "HiDream-O1 dev": Official(
        "hidream_o1_image_dev_fp8_scaled",
        "HiDreamO1",
        28,
        1.0,
        o1,
        "lcm",
        "normal",
        {"ModelNoiseScale": {"noise_scale": 7.6}},
        lcm=(1.0, 1.0, 2.5),
    ),
    "ChronoEdit": Official(
        "chrono_edit_14B_fp16",
        "WAN21",
        20,
        4.0,
        video("WanImageToVideo", 5),
        "uni_pc",
        patches={"ModelSamplingSD3": {"shift": 5.0}, "ScaleROPE": ROPE},
        **ALONE,
    ),
    "Capybara": Official(
        "capybara_v0.1",
        "HunyuanVideo15",
        20,
        6.0,
        video("HunyuanVideo15ImageToVideo", 1),
        patches={"ModelSamplingSD3": {"shift": 7.0}},
        **ALONE,
    ),
}


def _patched(graph, model, patches):
    for node, inputs in patches.items():
        model = graph.add(node, model=model, **inputs)
    return model


def _marked(graph, facts, text):
    if facts.guidance:
        text = graph.add("FluxGuidance", conditioning=text, guidance=facts.guidance)
    if facts.method:
        method = {"reference_latents_method": facts.method}
        text = graph.add("FluxKontextMultiReferenceLatentMethod", conditioning=text, **method)
    return text


def _sigmas(graph, facts, network):
    if facts.sigmas:
        return graph.add("ManualSigmas", sigmas=facts.sigmas)
    if facts.scheduler == "flux2":
        return graph.add("Flux2Scheduler", steps=facts.steps, **SIZE)
    settings = {"scheduler": facts.scheduler, "steps": facts.steps, "denoise": 1.0}
    return graph.add(
        "BasicScheduler", model=_patched(graph, network, facts.schedule_patches), **settings
    )


def _last_frame(graph, model, sampled):
    frames = graph.add("VAEDecode", samples=sampled, vae=model.vae)
    return graph.add("ImageFromBatch", image=frames, batch_index=4, length=1)


def edit(graph, facts, model, pictures, seed):
    """The stock graph. `pictures` are the one to edit, and then the references."""
    network = _patched(graph, model.model, facts.patches)
    *both, latent, unseeing = facts.told(graph, model, pictures)
    positive, negative = (_marked(graph, facts, text) for text in both)
    if facts.sampler == "uni_pc":  # KSampler, which its template has, gives it another schedule.
        settings = {"steps": facts.steps, "cfg": facts.cfg, "sampler_name": facts.sampler}
        given = {"positive": positive, "negative": negative, "latent_image": latent, "seed": seed}
        sampled = graph.add(
            "KSampler", model=network, **settings, **given, scheduler=facts.scheduler, denoise=1.0
        )
        return _last_frame(graph, model, sampled)
    if facts.second_cfg:
        scales = {"cfg_conds": facts.cfg, "cfg_cond2_negative": facts.second_cfg}
        three = {"cond1": positive, "cond2": negative, "negative": unseeing}
        guider = graph.add("DualCFGGuider", model=network, **three, **scales, style="regular")
    else:
        guider = graph.add(
            "CFGGuider", model=network, positive=positive, negative=negative, cfg=facts.cfg
        )
    if facts.lcm:
        names = "s_noise", "s_noise_end", "noise_clip_std"
        sampler = graph.add("SamplerLCM", **dict(zip(names, facts.lcm, strict=True)))
    else:
        sampler = graph.add("KSamplerSelect", sampler_name=facts.sampler)
    inputs = {"guider": guider, "sampler": sampler, "sigmas": _sigmas(graph, facts, network)}
    noise = graph.add("RandomNoise", noise_seed=seed)
    sampled = graph.add("SamplerCustomAdvanced", **inputs, noise=noise, latent_image=latent)
    return _last_frame(graph, model, sampled)
