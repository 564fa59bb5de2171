"""One self-contained page, and a CSV, from one or more runs."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from . import summary
from .client import Json
from .store import Store
from .tables import write_table

MAX_SHOWN, MAX_OF_A_BATCH, THUMBNAIL = 1000, 4, 256


@dataclass(frozen=True)
class Run:
    name: str
    store: Store
    results: list[Json]
    failures: list[Json]

    @classmethod
    def read(cls, folder: Path, name: str) -> "Run":
        store = Store(folder)
        records = store.results() if store.settings else []
        failures = [record for record in records if "error" in record]
        return cls(name, store, [record for record in records if "error" not in record], failures)

    @cached_property
    def figures(self) -> Json:
        measures = summary.scores, summary.levels, summary.score_by_step, summary.steps_per_plan
        return {measure.__name__: measure(self.results) for measure in (*measures, summary.cost)}

    def thumbnail(self, name: str) -> str:
        if not (file := self.store.picture(name)).is_file():
            return ""
        with Image.open(file) as opened:
            picture = opened.convert("RGB")
        picture.thumbnail((THUMBNAIL, THUMBNAIL))
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def _rows(runs: Sequence[Run]) -> Iterator[list[Any]]:
    for run in runs:
        for record in [*run.results, *run.failures]:
            scores = [record.get(stage, {}).get("score") or {} for stage in summary.STAGES]
            figures = [score.get(measure) for score in scores for measure in summary.MEASURES]
            ending = record.get("seconds"), record.get("error")
            yield [run.name, record["number"], record["prompt"], record["seed"], *figures, *ending]


def write_report(folders: Sequence[Path], page: Path) -> list[Run]:
    names = [folder.resolve().name for folder in folders]
    runs = list(
        map(Run.read, folders, names if len(set(names)) == len(names) else map(str, folders))
    )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    limits = {"max_shown": MAX_SHOWN, "max_of_a_batch": MAX_OF_A_BATCH}
    stream = templates.get_template("report.html").stream(runs=runs, summary=summary, **limits)
    page.parent.mkdir(parents=True, exist_ok=True)
    stream.dump(str(page), "utf-8", "replace")
    figures = [f"{stage}_{measure}" for stage in summary.STAGES for measure in summary.MEASURES]
    header = ["run", "number", "prompt", "seed", *figures, "seconds", "error"]
    write_table(page.with_suffix(".csv"), header, _rows(runs))
    return runs
