"""Writes one self-contained HTML page, and a CSV, from one or more runs."""

import base64
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from PIL import Image, ImageDraw

from ..common.files import write_file
from ..common.pixels import sheets
from ..common.pixels.boxes import Box
from ..planners.checks.kinds import KINDS
from . import changes, summary
from .changes import Change, Pairing, PictureResult
from .client import Json
from .intervals import Estimate
from .report_files import CSV_HEADER, IS_OUR_PAGE, check_report_is_ours
from .store import STRUCK, Store
from .tables import write_table
from .workflow import typed_seeds

# The page says so wherever it cuts a list short.
_MAX_SHOWN_PER_LIST = 1000
_THUMBNAIL_PX = 256


class Search(NamedTuple):
    """One MoCE search for a switch step, with the sampler's report and the result it belongs to."""

    record: Json
    report: Json
    search: Json
    # The verdicts on its images. Older runs have none.
    images: Sequence[Json]


def _searches(record: Json) -> Iterator[Search]:
    for report in record["samplers"]:
        images = report.get("images", [])
        is_per_image = len(report["searches"]) > 1
        for index, search in enumerate(report["searches"]):
            yield Search(
                record, report, search, images[index : index + 1] if is_per_image else images
            )


@dataclass(frozen=True)
class Sweep:
    """A run's folder, read for the report. The templates know it as `run`."""

    name: str
    store: Store
    results: list[Json]
    failures: list[Json]

    @classmethod
    def read(cls, folder: Path, name: str) -> "Sweep":
        store = Store(folder)
        records = store.results() if store.settings else []
        failures = [record for record in records if "error" in record]
        return cls(name, store, [record for record in records if "error" not in record], failures)

    @cached_property
    def figures(self) -> Json:
        """Returns the run's summary figures, under the names that the templates use."""
        return {
            "scores": summary.estimates_by_measure(self.results),
            "by_kind": summary.estimates_by_kind(self.results),
            "levels": summary.level_counts(self.results),
            "score_by_step": summary.score_by_step(self.results),
            "steps_per_plan": summary.steps_per_plan(self.results),
            "cost": summary.mean_costs(self.results),
        }

    @cached_property
    def skipped(self) -> dict[str, str]:
        return {name: cause for name, cause in self.store.skipped().items() if cause != STRUCK}

    @cached_property
    def struck(self) -> list[str]:
        return [name for name, cause in self.store.skipped().items() if cause == STRUCK]

    @cached_property
    def untried_count(self) -> int:
        return self.store.untried_count()

    @cached_property
    def copies(self) -> dict[str, str]:
        """Returns the name of each result's copy in `fixed/`, by the result's key."""
        return {entry["key"]: name for name, entry in self.store.copies().items()}

    @cached_property
    def seeds(self) -> set[int]:
        """Returns the seeds that are typed into the run's workflow."""
        return typed_seeds(self.store.settings["recipe"].get("graph", {}))

    @cached_property
    def pictures(self) -> list[PictureResult]:
        return [picture for record in self.results for picture in changes.pictures_of(record)]

    @cached_property
    def tally(self) -> dict[Change, tuple[int, Estimate]]:
        return changes.tally(self.pictures)

    @cached_property
    def searches(self) -> list[Search]:
        return [search for record in self.results for search in _searches(record)]

    def thumbnail(
        self, name: str, findings: Sequence[Json] = (), regions: Sequence[Any] = ()
    ) -> str:
        """Returns a data URL of the picture with its boxes drawn, or "" if its file is missing."""
        if not (file := self.store.picture(name)).is_file():
            return ""
        try:
            with Image.open(file) as opened:
                stored = opened.convert("RGBA")
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(
                f"{file} is damaged ({error}). Delete it to make the report without it."
            ) from None
        stored.thumbnail((_THUMBNAIL_PX, _THUMBNAIL_PX))
        # Mid-grey, on which both black and white line art show.
        background = Image.new("RGBA", stored.size, "#aaa")
        picture = Image.alpha_composite(background, stored).convert("RGB")
        draw = ImageDraw.Draw(picture)
        for finding in sorted(findings, key=lambda finding: finding["verdict"] != "met"):
            colour = sheets.GOOD if finding["verdict"] == "met" else sheets.BAD
            for box in finding["boxes"] or ():
                draw.rectangle(Box(*box).pixels(*picture.size), outline=colour, width=2)
        for region in regions:
            draw.rectangle(Box(*region).pixels(*picture.size), outline=sheets.NEUTRAL, width=2)
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=85)
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def _measured_score(record: Json, stage: str, measure: str) -> float | None:
    """Returns the record's score on that measure, or None if it wasn't measured.

    Older runs store 0 for a grade that nobody asked for, so the images are checked for one.
    """
    score = record.get(stage, {}).get("score")
    is_measured = score and (
        measure != "grade" or all("grade" in image for image in score["images"])
    )
    return score.get(measure) if is_measured else None


def _csv_row(run: Sweep, record: Json) -> list[Any]:
    """Returns the record's cells, in the order of the CSV's header."""
    cells = {name: record.get(name) for name in ("number", "prompt", "seed", "seconds", "error")}
    cells |= {"run": run.name, "picture": record.get("name"), "copy": run.copies.get(record["key"])}
    for stage in summary.STAGES:
        cells |= {
            f"{stage}_{measure}": _measured_score(record, stage, measure)
            for measure in summary.MEASURES
        }
    pictures = [] if "error" in record else changes.pictures_of(record)
    counts = Counter(picture.change for picture in pictures)
    if counts.total() > counts["unmeasured"]:
        cells |= {change: counts[change] for change in changes.CHANGES}
    return [cells.get(name) for name in CSV_HEADER]


def _render_page(runs: Sequence[Sweep]) -> Iterator[str]:
    """Returns the report's HTML, in pieces."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("page"))
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    first, *others = runs
    failing_kinds = {
        kind for run in runs for picture in run.pictures for kind in picture.wrong_kinds
    }
    return templates.get_template("report.html").generate(
        runs=runs,
        comparisons=[
            (first, other, Pairing.of(first.pictures, other.pictures)) for other in others
        ],
        wrong_kinds=[kind for kind in KINDS if kind in failing_kinds],
        filters=[*changes.CHANGES, "failed", *(f"wrong-{kind}" for kind in KINDS)],
        check_kinds=KINDS,
        max_shown=_MAX_SHOWN_PER_LIST,
        summary=summary,
        changes=changes,
    )


def write_report(folders: Sequence[Path], page: Path) -> list[Sweep]:
    """Writes the page and a CSV beside it, and returns the runs that it read."""
    table = page.with_suffix(".csv")
    check_report_is_ours(page)
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = list(map(str, folders))
    runs = list(map(Sweep.read, folders, names))
    write_file(page, (part.encode(errors="replace") for part in _render_page(runs)), IS_OUR_PAGE)
    rows = (_csv_row(run, record) for run in runs for record in run.results + run.failures)
    write_table(table, CSV_HEADER, rows)
    return runs
