"""The host's own UNet and ControlNet, tiny and with random weights."""

import zlib

import torch
from comfy import controlnet, model_base, ops, supported_models
from comfy.cldm import cldm
from comfy.model_patcher import ModelPatcher

CPU = torch.device("cpu")
KINDS = {"eps": "EPS", "v": "V_PREDICTION", "flow": "FLOW"}


def _layout(width):
    depths = {"transformer_depth": [1], "transformer_depth_output": [1, 1]}
    sizes = {"image_size": 8, "in_channels": 4, "model_channels": 32, "context_dim": width}
    shape = {"num_res_blocks": [1], "channel_mult": [1], "transformer_depth_middle": 1}
    return {**depths, **sizes, **shape, "use_spatial_transformer": True, "legacy": False}


def _randomised(network):
    chance = torch.Generator().manual_seed(0)
    for name, parameter in network.named_parameters():
        is_gain = parameter.ndim == 1 and name.endswith("weight")
        parameter.data = 0.05 * torch.randn(parameter.shape, generator=chance) + is_gain
    return network.eval()


def model(kind, width, lora, on_call):
    config = supported_models.SD15({**_layout(width), "out_channels": 4, "dtype": torch.float32})
    network = model_base.BaseModel(config, model_base.ModelType[KINDS[kind]])
    unet = _randomised(network.diffusion_model)
    unet.register_forward_pre_hook(lambda _, given: on_call(float(given[1][0])))
    patcher = ModelPatcher(network, CPU, CPU)
    if lora:
        patcher.add_patches({"diffusion_model.out.2.bias": ("diff", (torch.full([4], 0.3),))})
    return patcher


def control_net(width):
    extras = {"hint_channels": 3, "num_heads": 8, "operations": ops.disable_weight_init}
    network = _randomised(cldm.ControlNet(**_layout(width), **extras))
    return controlnet.ControlNet(network, load_device=CPU)


class TextEncoder:
    def __init__(self, width):
        self.width = width

    def tokenize(self, text):
        return zlib.crc32(text.encode())

    def encode_from_tokens_scheduled(self, seed):
        return [[torch.randn(1, 4, self.width, generator=torch.Generator().manual_seed(seed)), {}]]


class Autoencoder:
    def decode(self, latent):
        return (latent[:, :3] / 100).sigmoid().movedim(1, -1)


class Scorer:
    """Never finds the first concept, so a search goes ever later."""

    threshold, tolerance, gives_probabilities = 0.5, 0.01, False

    def __init__(self, on_call):
        self.on_call = on_call

    def match(self, images, texts, job):
        self.on_call(images)
        return torch.tensor([[0.1] + [0.9] * (len(texts) - 1)] * len(images))
