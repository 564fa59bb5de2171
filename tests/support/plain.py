"""A workflow as a user has it, before Fix Image."""

import json

from grape_moce.common.drawing import drawn_by
from grape_moce.common.saved_graph import GraphReader
from grape_moce.scripts.harness.graph import Graph
from helpers import values

PROMPT = "three red circles and a blue square"
SETTINGS = {"steps": 8, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple"}


class Plain:
    """A stock text-to-image graph on the miniature generator, which draws the wrong count."""

    def __init__(self, text=PROMPT, is_custom=False):
        self.graph = graph = Graph()
        self.loader = loader = graph.add("MiniatureLoader", model="generator")
        self.text = graph.add("StringConcatenate", string_a=text, string_b="", delimiter="")
        self.positive = graph.add("CLIPTextEncode", clip=loader[1], text=self.text)
        self.negative = graph.add("CLIPTextEncode", clip=loader[1], text="blur")
        latent = graph.add("EmptyLatentImage", width=96, height=96, batch_size=1)
        self.sampler = self.custom(latent) if is_custom else self.ksampler(latent)
        self.image = self.decoded(self.sampler)

    def ksampler(self, latent, **changes):
        inputs = {"model": self.loader, "positive": self.positive, "negative": self.negative}
        inputs |= SETTINGS | {"seed": 1, "denoise": 1.0} | changes
        return self.graph.add("KSampler", latent_image=latent, **inputs)

    def custom(self, latent):
        add = self.graph.add
        guided = add("FluxGuidance", conditioning=self.positive, guidance=2.5)
        return add(
            "SamplerCustomAdvanced",
            guider=add("BasicGuider", model=self.loader, conditioning=guided),
            noise=add("RandomNoise", noise_seed=1),
            sampler=add("SamplerEulerAncestral", eta=0.0, s_noise=1.0),
            sigmas=add("BetaSamplingScheduler", model=self.loader, steps=8, alpha=1.0, beta=1.0),
            latent_image=latent,
        )

    def decoded(self, latent):
        return self.graph.add("VAEDecode", samples=latent, vae=self.loader[2])

    def found(self, image=None):
        return drawn_by(GraphReader(self.graph.nodes), (image or self.image).first)

    def fix(self, **inputs):
        reader = self.graph.add("MiniatureReader")
        seeing = {"mllm": reader, "locator": reader.output("locator"), "image": self.image}
        return self.graph.add("GraPEFixImage", **seeing | {"prompt": "", "seed": 0} | inputs)

    def run(self, server, fix):
        got = values(server, Graph(dict(self.graph.nodes)), image=fix, report=fix.output("report"))
        return got["image"]["hashes"], json.loads(got["report"])
