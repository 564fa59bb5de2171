"""The trial that `check --run` makes of the user's own models."""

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
from .recipe_trial import write_recipe_sheet
from .report import write_report
from .store import open_store
from .sweep import sweep
from .terminal import require_node, say
from .worker import tasks_for
from .workflow import Workflow, find_node, fix_nodes, upstream_graph, wire_default_witnesses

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
# The right answers about the picture that `_draw_test_picture` draws.
_RIGHT_ANSWERS = {
    "Is there a red circle?": True,
    "Is there a blue square?": True,
    "Is there a green triangle?": False,
    "Is there a yellow star?": False,
    "Are there exactly {count} red circles?": True,
    "Are there exactly five red circles?": False,
}
_COUNT_WORDS = {2: "two", 3: "three"}


def _draw_test_picture(circle_count: int) -> bytes:
    """Returns a PNG of one blue square and that many red circles."""
    picture = Image.new("RGB", (512, 384), "white")
    draw = ImageDraw.Draw(picture)
    draw.rectangle((200, 230, 310, 340), "blue")
    for index in range(circle_count):
        draw.ellipse((40 + 160 * index, 40, 150 + 160 * index, 150), "red")
    picture.save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _ask_test_questions(
    server: Server, graph: Json, circle_count: int
) -> Iterator[tuple[str, bool, float]]:
    """Returns each test question with its right answer and the judge's probability of yes."""
    judge = graph[fix_nodes(graph)[0]]["inputs"]["mllm"]
    right_answers = {
        question.format(count=_COUNT_WORDS[circle_count]): answer
        for question, answer in _RIGHT_ANSWERS.items()
    }
    name = server.upload(f"grape-moce-{uuid.uuid4().hex}.png", _draw_test_picture(circle_count))
    node_specs: dict[str, tuple[str, Json]] = {
        "picture": ("LoadImage", {"image": name}),
        "checks": ("GraPEChecklist", {"text": "\n".join(right_answers), "source": "typed"}),
        "score": (
            "GraPEScoreImage",
            {"image": ["picture", 0], "mllm": judge, "checklist": ["checks", 0]},
        ),
        "answers": ("PreviewAny", {"source": ["score", output_index("GraPEScoreImage", "report")]}),
    }
    nodes = {
        node_id: {"class_type": class_type, "inputs": inputs}
        for node_id, (class_type, inputs) in node_specs.items()
    }
    (text,) = server.run(upstream_graph(graph, judge[:1]) | nodes)["outputs"]["answers"]["text"]
    (image,) = json.loads(text)["images"]
    return (
        (question, right_answers[question], probability)
        for question, probability in image["answers"]
    )


def _test_the_judge(server: Server, graph: Json) -> None:
    """Prints how the judge does on pictures whose answers are known."""
    answers = [
        answer for circles in _COUNT_WORDS for answer in _ask_test_questions(server, graph, circles)
    ]
    wrong = [
        (question, probability)
        for question, expected, probability in answers
        if (probability > 0.5) != expected
    ]
    say(f"The judge got {len(answers) - len(wrong)} of {len(answers)} known answers right.")
    for question, probability in wrong:
        say(f"  Wrong: {question} Its chance of yes was {probability:.2f}.")


@contextmanager
def _peak_memory(server: Server) -> Iterator[Counter[str]]:
    """Yields the peak bytes in use in RAM and on each GPU, updated while the block runs.

    It samples as often as the server answers. Other programs' use counts too.
    """
    peaks, done = Counter[str](), Event()

    def sample() -> None:
        with suppress(PromptError, UnreachableError):
            stats = server.get("/system_stats")
            used = {"RAM": stats["system"]["ram_total"] - stats["system"]["ram_free"]}
            gpus = (device for device in stats["devices"] if device["type"] != "cpu")
            used |= {gpu["name"]: gpu["vram_total"] - gpu["vram_free"] for gpu in gpus}
            peaks.update(Counter(used) - peaks)

    def poll() -> None:
        while not done.wait(0.25):
            sample()

    sample()
    (watcher := Thread(target=poll, daemon=True)).start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def _print_repair_counts(results: Sequence[Json]) -> None:
    """Prints how often each repair was tried and kept."""
    attempts = [
        attempt
        for result in results
        for loop in summary.loop_reports(result)
        for attempt in loop["attempts"][1:]
    ]
    outcomes = [
        (name, attempt["kept"])
        for attempt in attempts
        for name in attempt["repairs"] or ["new picture"]
    ]
    for name, tries in Counter(name for name, _ in outcomes).items():
        say(f"Repair '{name}': kept {outcomes.count((name, True))} of {tries} times.")
    if not outcomes:
        say("No repair was tried.")


def run_trial(
    url: str,
    graph: Json,
    prompt_node: str,
    prompts: Sequence[str],
    output: Path,
    censor: Callable[[str], str],
) -> int:
    """Tests the judge, runs the prompts and writes a report. Returns the exit status."""
    if not fix_nodes(graph):
        raise ValueError("check --run needs a workflow with a Fix Image node.")
    wire_default_witnesses(graph)
    stages = {"before": before} if (before := find_node(graph, "before")) else {}
    stages["after"] = require_node(graph, "after", "a title")
    workflow = Workflow(graph, require_node(graph, prompt_node, "--prompt-node"), stages, False)
    tasks = list(tasks_for(map(Prompt, prompts), seeds=1))
    server = Server(url)
    with open_store(output, asdict(workflow)) as store, _peak_memory(server) as peaks:
        _test_the_judge(server, graph)
        failed_count = sweep(workflow, tasks, [url], store, censor=censor)
        results = [record for record in store.results() if "error" not in record]
    for result in results:
        statuses = ", ".join(loop["status"] for loop in summary.loop_reports(result))
        verdict = f"{result['seconds']:.1f} s: {result['prompt']}: {statuses}."
        say(" ".join([verdict, *summary.still_wrong(result)]))
    _print_repair_counts(results)
    memory = ", ".join(f"{name} {peak / 2**30:.1f} GB" for name, peak in peaks.items())
    say(f"Peak memory: {memory}")
    write_report([output], output / "report.html")
    say(censor(f"{len(results)} of {len(tasks)} ran. The report is {output / 'report.html'}."))
    sheet = write_recipe_sheet(server, graph, prompt_node, prompts[0], output)
    say(censor(f"Each recipe at three strengths is in {sheet}."))
    return 1 if failed_count else 0
