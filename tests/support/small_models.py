"""Folders of tiny random models, in real architectures."""

import torch
import transformers

from grape_moce.scripts.harness.server import host_folder

SMALL = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}


def save_qwen(folder):
    words = transformers.Qwen2Tokenizer.from_pretrained(
        host_folder() / "comfy/text_encoders/qwen25_tokenizer"
    )
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
        "{{ part.text or '<|vision_start|><|image_pad|><|vision_end|>' }}{% endfor %}<|im_end|>\n"
        "{% endfor %}<|im_start|>assistant\n"
    )
    eyes = (
        transformers.Qwen2VLImageProcessor(patch_size=16),
        words,
        transformers.Qwen3VLVideoProcessor(),
    )
    transformers.Qwen3VLProcessor(*eyes, chat_template=template).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.3}
    rope = {"rope_type": "default", "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    config = transformers.Qwen3VLConfig(
        text_config={**sizes, **heads, "num_hidden_layers": 2, "rope_scaling": rope},
        vision_config={
            **sizes,
            "depth": 2,
            "num_heads": 2,
            "out_hidden_size": 32,
            "deepstack_visual_indexes": [0],
        },
    )
    torch.manual_seed(0)
    transformers.Qwen3VLForConditionalGeneration(config).save_pretrained(folder)


def save_clip(folder):
    torch.manual_seed(1)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
    }
    model = transformers.CLIPModel(
        transformers.CLIPConfig(text_config=sizes, vision_config=sizes, projection_dim=2)
    )
    words = transformers.CLIPTokenizer.from_pretrained(host_folder() / "comfy" / "sd1_tokenizer")
    processor = transformers.CLIPProcessor(transformers.CLIPImageProcessor(), words)
    for part in (model, processor):
        part.save_pretrained(folder)
    return model, processor


def save_detector(folder):
    vision = {**SMALL, "image_size": 64, "patch_size": 16}
    config = transformers.Owlv2Config(text_config=SMALL, vision_config=vision, projection_dim=32)
    words = transformers.CLIPTokenizer.from_pretrained(
        host_folder() / "comfy" / "sd1_tokenizer", model_max_length=16
    )
    eyes = transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64})
    for part in (
        transformers.Owlv2ForObjectDetection(config),
        transformers.Owlv2Processor(eyes, words),
    ):
        part.save_pretrained(folder)


def save_pipeline(folder):
    import diffusers

    unet = diffusers.UNet2DConditionModel(
        64,
        8,
        4,
        block_out_channels=(32, 32),
        layers_per_block=1,
        cross_attention_dim=32,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "UpBlock2D"),
    )
    vae = diffusers.AutoencoderKL(
        block_out_channels=(8,) * 4,
        norm_num_groups=8,
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
    )
    text = transformers.CLIPTextModel(transformers.CLIPTextConfig(**SMALL))
    words = transformers.CLIPTokenizer.from_pretrained(
        host_folder() / "comfy/sd1_tokenizer", model_max_length=77
    )
    parts = (
        vae,
        text,
        words,
        unet,
        diffusers.EulerAncestralDiscreteScheduler(steps_offset=1),
        None,
        None,
    )
    diffusers.StableDiffusionInstructPix2PixPipeline(
        *parts, requires_safety_checker=False
    ).save_pretrained(folder)
