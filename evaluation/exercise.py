"""What `check --run` does on the user's own models."""

import io
import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event, Thread

from PIL import Image, ImageDraw

from ..common.outputs import output_index
from . import summary
from .client import Json, PromptError, Server, UnreachableError
from .prompts import Prompt
from .report import write_report
from .store import open_store
from .sweep import sweep
from .terminal import say, titled
from .worker import tasks_for
from .workflow import Workflow, find_node, fix_nodes, needed_by

PROMPTS = (
    "a photo of five lemons on a wooden table",
    "a photo of a blue mug to the left of a red book",
    "a photo of four sheep in a meadow, and no fence",
    "a photo of a green bicycle and a yellow bench",
)
SHAPE_PROMPTS = (
    "three red circles and a blue square",
    "a green triangle to the left of a yellow star",
    "two purple squares, a black circle and no star",
)
# About the picture that `_known_picture` draws.
_KNOWN = {
    "Is there a red circle?": True,
    "Is there a blue square?": True,
    "Is there a green triangle?": False,
    "Is there a yellow star?": False,
    "Are there exactly {count} red circles?": True,
    "Are there exactly five red circles?": False,
}
_COUNTS = {2: "two", 3: "three"}


def _known_picture(circles: int) -> bytes:
    picture = Image.new("RGB", (512, 384), "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((200, 230, 310, 340), "blue")
    for place in range(circles):
        draw.ellipse((40 + 160 * place, 40, 150 + 160 * place, 150), "red")
    picture.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _answers(server: Server, graph: Json, circles: int) -> Iterator[tuple[str, bool, float]]:
    """Each question, its right answer, and the judge's chance of yes."""
    judge = graph[fix_nodes(graph)[0]]["inputs"]["mllm"]
    known = {question.format(count=_COUNTS[circles]): own for question, own in _KNOWN.items()}
    name = server.upload(f"grape-moce-{uuid.uuid4().hex}.png", _known_picture(circles))
    asking: dict[str, tuple[str, Json]] = {
        "picture": ("LoadImage", {"image": name}),
        "checks": ("GraPEChecklist", {"text": "\n".join(known), "source": "typed"}),
        "score": (
            "GraPEScoreImage",
            {"image": ["picture", 0], "mllm": judge, "checklist": ["checks", 0]},
        ),
        "answers": ("PreviewAny", {"source": ["score", output_index("GraPEScoreImage", "report")]}),
    }
    nodes = {node: {"class_type": kind, "inputs": own} for node, (kind, own) in asking.items()}
    (text,) = server.run(needed_by(graph, judge[:1]) | nodes)["outputs"]["answers"]["text"]
    (image,) = json.loads(text)["images"]
    return ((question, known[question], chance) for question, chance in image["answers"])


def _test_the_judge(server: Server, graph: Json) -> None:
    answers = [own for circles in _COUNTS for own in _answers(server, graph, circles)]
    wrong = [(question, yes) for question, is_so, yes in answers if (yes > 0.5) != is_so]
    say(f"The judge got {len(answers) - len(wrong)} of {len(answers)} known answers right.")
    for question, yes in wrong:
        say(f"  Wrong: {question} Its chance of yes was {yes:.2f}.")


@contextmanager
def _peak_memory(server: Server) -> Iterator[Counter[str]]:
    """In bytes, as often as the server answers. Other programs' use counts too."""
    peaks, done = Counter[str](), Event()

    def look() -> None:
        with suppress(PromptError, UnreachableError):
            stats = server.get("/system_stats")
            used = {"RAM": stats["system"]["ram_total"] - stats["system"]["ram_free"]}
            cards = (own for own in stats["devices"] if own["type"] != "cpu")
            used |= {own["name"]: own["vram_total"] - own["vram_free"] for own in cards}
            peaks.update(Counter(used) - peaks)

    def watch() -> None:
        while not done.wait(0.25):
            look()

    look()
    (watcher := Thread(target=watch, daemon=True)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def _tell_repairs(results: Sequence[Json]) -> None:
    attempts = [
        own for result in results for loop in summary.looped(result) for own in loop["attempts"][1:]
    ]
    outcomes = [
        (name, own["kept"]) for own in attempts for name in own["repairs"] or ["new picture"]
    ]
    for name, tries in Counter(name for name, _ in outcomes).items():
        say(f"Repair '{name}': kept {outcomes.count((name, True))} of {tries} times.")
    if not outcomes:
        say("No repair was tried.")


def exercise(
    url: str,
    graph: Json,
    prompt_node: str,
    prompts: Sequence[str],
    output: Path,
    censor: Callable[[str], str],
) -> int:
    if not fix_nodes(graph):
        raise ValueError("check --run needs a workflow with a Fix Image node.")
    stages = {"before": before} if (before := find_node(graph, "before")) else {}
    stages["after"] = titled(graph, "after", "a title")
    workflow = Workflow(graph, titled(graph, prompt_node, "--prompt-node"), stages, False)
    tasks, server = list(tasks_for(map(Prompt, prompts), seeds=1)), Server(url)
    with open_store(output, asdict(workflow)) as store, _peak_memory(server) as peaks:
        _test_the_judge(server, graph)
        failed = sweep(workflow, tasks, [url], store, censor=censor)
        results = [own for own in store.results() if "error" not in own]
    for result in results:
        wrong = [question for loop in summary.looped(result) for question in loop["still_wrong"]]
        ending = f"still fails: {' '.join(wrong)}" if wrong else "is judged right."
        say(f"{result['seconds']:.1f} s: {result['prompt']} {ending}")
    _tell_repairs(results)
    say(
        "Peak memory: " + ", ".join(f"{name} {most / 2**30:.1f} GB" for name, most in peaks.items())
    )
    write_report([output], output / "report.html")
    say(censor(f"{len(results)} of {len(tasks)} ran. The report is {output / 'report.html'}."))
    return 1 if failed else 0
