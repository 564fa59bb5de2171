"""Tries each kind of repair at three strengths on the user's own models, and shows them in a sheet."""

import copy
import io
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from PIL import Image, ImageDraw, ImageOps

from ..common.files import write_picture
from ..common.outputs import output_index
from .client import Json, Server
from .terminal import require_node, say
from .workflow import fix_nodes, set_text, upstream_graph

_STRENGTHS = 0.4, 0.7, 1.0
_ORDERS: dict[str, Json] = {
    "Remove": {"do": "remove"},
    "One more": {"do": "copy"},
    "Draw it again": {"do": "redraw"},
    "Make it purple": {"do": "change", "words": "make it purple"},
}
_TILE_PX, _CAPTION_PX = 320, 22
# Our guess for Klein on an RTX 3060.
_ESTIMATES = "about 20 s to draw and look, and 13 s a repair"


class _Trial:
    """One drawn picture, which is mended again and again by orders."""

    def __init__(self, server: Server, graph: Json, prompt_node: str, prompt: str) -> None:
        self.server, self.graph, self.fix = server, copy.deepcopy(graph), fix_nodes(graph)[0]
        set_text(self.graph, require_node(graph, prompt_node, "--prompt-node"), prompt)
        self.graph[self.fix]["inputs"]["ask_first"] = True

    def run(self, choices: Json) -> tuple[Json, Image.Image, float]:
        """Returns the picture's report, the result, and the seconds that it took."""
        self.graph[self.fix]["inputs"]["choices"] = json.dumps({"pictures": choices})
        report, fresh = [self.fix, output_index("GraPEFixImage", "report")], uuid.uuid4().hex
        taps = {
            "report": {"class_type": "PreviewAny", "inputs": {"source": report, "unused": fresh}},
            "image": {
                "class_type": "PreviewImage",
                "inputs": {"images": [self.fix, 0], "unused": fresh},
            },
        }
        started = perf_counter()
        outputs = self.server.run(upstream_graph(self.graph, [self.fix]) | taps)["outputs"]
        seconds = perf_counter() - started
        entry = json.loads(outputs["report"]["text"][0])["images"][0]
        picture = Image.open(io.BytesIO(self.server.image(outputs["image"]["images"][0])))
        return entry, picture, seconds

    def rows(self) -> Iterator[list[tuple[str, Image.Image]]]:
        """Yields the original, and then for each order a row of captioned results."""
        first, original, seconds = self.run({})
        yield [(f"Drawn and looked at in {seconds:.1f} s", original)]
        say(f"Drawing and looking took {seconds:.1f} s. On a 3060 we expect {_ESTIMATES}.")
        (attempt,) = first["attempts"]
        boxes = (box for finding in attempt.get("findings", ()) for box in finding["boxes"] or ())
        where = {"on": attempt["picture"], "box": next(boxes, [0.4, 0.4, 0.6, 0.6])}
        for title, order in _ORDERS.items():
            entry, picture, seconds = self.run({first["tag"]: [order | where]})
            if len(entry["attempts"]) < 2:
                say(f"{title}: {' '.join(entry['notes'])}")
                continue
            say(f"{title} took {seconds:.1f} s.")
            repair = entry["attempts"][1]
            ours = ", ".join(str(part["strength"]) for part in repair["given"])
            row = [(f"{title}: our strength {ours}" if ours else title, picture)]
            again = {"do": "again", "on": repair["picture"], "step": 1}
            for strength in _STRENGTHS:
                orders = [order | where, again | {"strength": strength}]
                _, picture, _ = self.run({first["tag"]: orders})
                row.append((f"strength {strength}", picture))
            yield row


def write_recipe_sheet(
    server: Server, graph: Json, prompt_node: str, prompt: str, output: Path
) -> Path:
    rows, pitch = list(_Trial(server, graph, prompt_node, prompt).rows()), _TILE_PX + _CAPTION_PX
    sheet = Image.new("RGB", (_TILE_PX * (1 + len(_STRENGTHS)), pitch * len(rows)), "white")
    for top, row in zip(range(0, sheet.height, pitch), rows, strict=True):
        for left, (caption, picture) in zip(range(0, sheet.width, _TILE_PX), row, strict=False):
            ImageDraw.Draw(sheet).text((left + 4, top + 4), caption, "black", font_size=14)
            sheet.paste(
                ImageOps.contain(picture, (_TILE_PX - 4, _TILE_PX - 4)), (left, top + _CAPTION_PX)
            )
    return write_picture(output / "recipes.png", sheet)
