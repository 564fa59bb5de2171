"""One self-contained page, and a CSV, from one or more runs."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image, ImageDraw

from ..common import sheets
from ..common.files import claim, mentions_early, write_file
from ..planners.checks.boxes import Box
from . import summary
from .client import Json
from .store import Store
from .tables import table_signature, write_table

MAX_SHOWN, MAX_OF_A_BATCH, THUMBNAIL = 1000, 4, 256
_IS_OUR_PAGE = mentions_early(b": grape-moce report</title>")
_FIRST_MEASURES = ("dsg", "dsg_independent", "fraction", "full_mark", "grade")
_FIGURES = [f"{stage}_{measure}" for stage in summary.STAGES for measure in _FIRST_MEASURES]
# Programs read these by place, so new columns go at the end.
_HEADER = [
    "run",
    "number",
    "prompt",
    "seed",
    *_FIGURES,
    "seconds",
    "error",
    "before_soft_tifa",
    "after_soft_tifa",
]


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
        measures = (
            summary.scores,
            summary.by_kind,
            summary.levels,
            summary.score_by_step,
            summary.steps_per_plan,
        )
        return {measure.__name__: measure(self.results) for measure in (*measures, summary.cost)}

    def thumbnail(self, name: str, findings: Sequence[Json] = ()) -> str:
        if not (file := self.store.picture(name)).is_file():
            return ""
        try:
            with Image.open(file) as opened:
                stored = opened.convert("RGBA")
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(
                f"{file} is damaged ({error}). Delete it to make the report without it."
            ) from None
        stored.thumbnail((THUMBNAIL, THUMBNAIL))
        # Mid-grey, on which both black and white line art show.
        picture = Image.alpha_composite(Image.new("RGBA", stored.size, "#aaa"), stored).convert(
            "RGB"
        )
        for finding in sorted(findings, key=lambda finding: finding["verdict"] != "met"):
            colour = sheets.GOOD if finding["verdict"] == "met" else sheets.BAD
            for box in finding["boxes"] or ():
                ImageDraw.Draw(picture).rectangle(
                    Box(*box).pixels(*picture.size), outline=colour, width=2
                )
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def _rows(runs: Sequence[Run]) -> Iterator[list[Any]]:
    for run in runs:
        for record in [*run.results, *run.failures]:
            scores = [record.get(stage, {}).get("score") or {} for stage in summary.STAGES]
            figures = [score.get(measure) for score in scores for measure in _FIRST_MEASURES]
            ending = (
                record.get("seconds"),
                record.get("error"),
                *(s.get("soft_tifa") for s in scores),
            )
            yield [run.name, record["number"], record["prompt"], record["seed"], *figures, *ending]


def write_report(folders: Sequence[Path], page: Path) -> list[Run]:
    table = page.with_suffix(".csv")
    claim(page, _IS_OUR_PAGE)
    claim(table, table_signature(_HEADER))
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
    write_file(page, (part.encode(errors="replace") for part in stream), _IS_OUR_PAGE)
    write_table(table, _HEADER, _rows(runs))
    return runs
