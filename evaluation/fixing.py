"""Mends a folder of pictures: the workflow for it, and the copies that the user keeps."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..common.files import write_picture
from .client import Json
from .store import Store
from .worker import Original, Task
from .workflow import Workflow

USUAL_WORKFLOW = Path(__file__).parents[1] / "workflows" / "api" / "grape_fix_my_picture.json"


class FixingWorkflow(Workflow):
    """Its loop's own findings tell what changed, so no judge is added."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.loaders) != 1:
            raise ValueError(
                f"The result is made from {len(self.loaders)} Load Image nodes. fix needs one, to "
                "put each picture in."
            )

    @property
    def has_judge(self) -> bool:
        return self.has_score_node


@dataclass(frozen=True)
class Copies:
    """The mended pictures, under their originals' names."""

    store: Store
    # By key.
    tasks: Mapping[str, Task]

    def _file(self, original: Original) -> Path:
        # cat.jpg and cat.png may both be there.
        name = original.name if original.name.lower().endswith(".png") else f"{original.name}.png"
        return self.store.folder / "fixed" / name

    def write(self, record: Json, pictures: Mapping[str, bytes]) -> None:
        task = self.tasks[record["key"]]
        if "after" not in record or not task.original:
            return
        with Image.open(task.original.file) as original:
            profile = original.info.get("icc_profile") if original.mode.startswith("RGB") else None
        with Image.open(io.BytesIO(pictures[record["after"]["files"][0]])) as mended:
            mended.info["icc_profile"] = profile
            write_picture(self._file(task.original), mended, {"parameters": task.prompt.text})

    def restore(self) -> None:
        """Those that were deleted since."""
        for record in self.store.results():
            original = self.tasks[record["key"]].original
            if original and "after" in record and not self._file(original).exists():
                name = record["after"]["files"][0]
                self.write(record, {name: self.store.picture(name).read_bytes()})
