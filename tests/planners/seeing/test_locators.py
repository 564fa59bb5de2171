"""Real DETR, the open-vocabulary architectures with random weights, and the host's SAM 3 node."""

import sys
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
import transformers
from PIL import Image

from grape_moce.common.job import Job
from grape_moce.common.mllm import UnreadableError
from grape_moce.demo.graphs import DETR
from grape_moce.planners.seeing.locators.asking import read_boxes
from grape_moce.planners.seeing.locators.detectors import Detector
from grape_moce.planners.seeing.locators.sam3 import Sam3Locator
from grape_moce.scripts.harness.graph import Graph
from grape_moce.scripts.harness.server import host_folder
from helpers import fails, picture, value
from small_models import SMALL, save_detector

WIDE = Image.new("RGB", (128, 64), "grey")


def saying(detector, logits, boxes):
    """Runs the real network, and then puts known detections in its outputs."""

    def replace(module, given, outputs):
        outputs.logits[:] = -20
        if not detector.is_open:
            outputs.logits[..., -1] = 0
        for query, (label, box) in enumerate(zip(logits, boxes, strict=True)):
            outputs.logits[0, query, label], outputs.pred_boxes[0, query] = 20, torch.tensor(box)

    return detector.model.register_forward_hook(replace)


@torch.inference_mode()
def test_detr_knows_its_vocabulary_and_counts_each_thing_once():
    detector = Detector(DETR)
    labels = [detector.model.config.label2id[name] for name in ("couch", "couch", "cat")]
    saying(detector, labels, [(0.25, 0.5, 0.5, 1), (0.26, 0.5, 0.5, 1), (0.75, 0.5, 0.5, 0.5)])
    found = detector.locate(WIDE, ["sofa", "dog", "duck"], Job())
    assert found == {
        "sofa": [pytest.approx((0, 0, 0.5, 1), abs=0.02)],
        "dog": [],
        "cat": [(0.5, 0.25, 1, 0.75)],
    }


def test_detr_lives_under_the_hosts_memory_manager(server):
    graph = Graph()
    checklist = graph.add("GraPEChecklist", text="Is there a dog?", source="typed")
    witnesses = {
        "mllm": graph.add("MiniatureReader"),
        "locator": graph.add("GraPELoadLocator", model=DETR),
    }
    score = graph.add("GraPEScoreImage", image=picture(graph), checklist=checklist, **witnesses)
    assert '"locator": "no"' in value(server, graph, score[7])
    assert "DetrForObjectDetection" in server.get("/loaded")


@torch.inference_mode()
def test_owlv2s_boxes_are_in_the_picture_and_not_in_its_padded_square(tmp_path):
    save_detector(tmp_path)
    saying(detector := Detector(str(tmp_path)), [1], [(0.25, 0.25, 0.5, 0.5)])
    assert detector.locate(WIDE, ["cup", "duck"], Job()) == {"cup": [], "duck": [(0, 0, 0.5, 1)]}


@torch.inference_mode()
def test_grounding_dino_is_asked_for_one_subject_at_a_time(tmp_path):
    backbone = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4]
    )
    sizes = {
        "encoder_layers": 1,
        "decoder_layers": 2,
        "num_queries": 10,
        "d_model": 64,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone, text_config={"model_type": "bert", **SMALL}, **sizes
    )
    (tmp_path / "vocab.txt").write_text(
        "\n".join(["[PAD]", *map(str, range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]", "duck", "."])
    )
    eyes = transformers.GroundingDinoImageProcessor(
        size={"shortest_edge": 224, "longest_edge": 448}
    )
    words = transformers.BertTokenizer.from_pretrained(tmp_path)
    for part in (
        transformers.GroundingDinoForObjectDetection(config),
        transformers.GroundingDinoProcessor(eyes, words),
    ):
        part.save_pretrained(tmp_path)
    saying(detector := Detector(str(tmp_path)), [1, 1], [(0.25, 0.5, 0.5, 1), (0.75, 0.5, 0.5, 1)])
    assert sorted(detector.locate(WIDE, ["duck"], Job())["duck"]) == [
        (0, 0, 0.5, 1),
        (0.5, 0, 1, 1),
    ]


def test_a_missing_package_and_a_wrong_model_are_named(tmp_path):
    lacking = ImportError("TimmBackbone requires the timm library but it was not found")
    with (
        patch.object(
            transformers.AutoModelForObjectDetection, "from_pretrained", side_effect=lacking
        ),
        pytest.raises(RuntimeError, match="pip install timm"),
    ):
        Detector(DETR)
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="can't find objects"):
        Detector(str(tmp_path))


def test_sam3_is_refused_where_it_is_missing_or_the_model_is_another(server):
    graph = Graph()
    small = graph.add("TinyModel", kind="eps")
    fails(
        server,
        graph,
        graph.add("GraPESam3Locator", model=small, clip=small[1]),
        "has no SAM 3|SAM 3 checkpoint",
    )


@pytest.mark.skipif(
    not (host_folder() / "comfy_extras" / "nodes_sam3.py").exists(), reason="no SAM 3"
)
@pytest.mark.parametrize("host_centres", [False, True])
def test_sam3_finds_every_instance_through_the_hosts_own_node(host_centres):
    from comfy.text_encoders.sam3_clip import SAM3TokenizerWrapper
    from comfy_extras.nodes_sam3 import SAM3_Detect

    def encode(tokens):
        texts = [
            {"cond": torch.zeros(1, 4, 8), "attention_mask": None, "max_detections": most}
            for _, most in tokens["sam3_per_prompt"]
        ]
        return [[None, {"sam3_multi_cond": texts}]]

    class Backbone(torch.nn.Module):
        def trunk(self, pixels):
            ranges.append((float(pixels.min()), float(pixels.max())))
            return pixels

        def forward(self, images, cached_trunk=None):
            return self.trunk(images) if cached_trunk is None else cached_trunk

    class Network(torch.nn.Module):
        presence, detector = 9.0, SimpleNamespace(backbone={"vision_backbone": Backbone()})

        def forward(self, frame, orig_size, **given):
            self.detector.backbone["vision_backbone"](2 * frame - 1 if host_centres else frame)
            boxes = [[0.0, 0, 32, 64], [64, 0, 128, 32], [0, 0, 9, 9], [64, 0, 127, 32]]
            return {
                "boxes": torch.tensor([boxes]),
                "scores": torch.tensor([[5.0, 4, -5, 3]]),
                "masks": torch.ones(1, 4, *orig_size),
                "presence": torch.tensor([[self.presence]]),
            }

    network, ranges = Network(), []
    model = SimpleNamespace(
        model=SimpleNamespace(get_dtype=lambda: torch.float32, diffusion_model=network)
    )
    clip = SimpleNamespace(
        tokenize=SAM3TokenizerWrapper().tokenize_with_weights, encode_from_tokens_scheduled=encode
    )
    with patch.object(sys.modules["comfy.model_management"], "load_model_gpu"):
        found = (sam := Sam3Locator(SAM3_Detect, model, clip)).locate(WIDE, ["duck"], Job())
        network.presence = -3.0
        assert sam.locate(WIDE, ["goose"], Job()) == {"goose": []}
    # Mid-grey is 0 between -1 and 1, and the trunk is run once.
    assert ranges == [pytest.approx((0, 0), abs=0.005)]
    # With no further call of the network, which could not load now.
    assert [mask.all() for mask in sam.outline(WIDE, found["duck"], Job())] == [True, True]
    assert found == {"duck": [(0, 0, 0.25, 1), (0.5, 0, 1, 0.5)]}


def test_an_mllms_boxes_are_read_in_its_own_order_or_refused():
    assert read_boxes('[{"label": "cat", "box_2d": [0, 500, 250, 1000]}]', ["cat", "dog"]) == {
        "cat": [(0.5, 0, 1, 0.25)],
        "dog": [],
    }
    for reply in (
        "I see a cat.",
        '[{"label": "cat", "bbox_2d": [0.1, 0.1, 0.5, 0.5]}]',
        '[{"label": "cow", "bbox_2d": [1, 1, 5, 5]}]',
    ):
        with pytest.raises(UnreadableError):
            read_boxes(reply, ["cat"])
