"""SAM 3, through the host's own SAM3 Detect."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from ....common.job import Job
from ....common.pictures import to_tensor
from ...checks.claims import MAX_COUNT
from ..boxes import Box


@dataclass(frozen=True, repr=False)
class Sam3Locator:
    # The host's node class.
    detect: Any
    model: Any
    clip: Any
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    _encoded: dict[str, Any] = field(default_factory=dict)

    def _conditioning(self, subject: str) -> Any:
        if subject not in self._encoded:
            # Without a number after its colon it finds only one, and a comma starts another subject.
            prompt = f"{re.sub('[,:]', ' ', subject)}:{MAX_COUNT + 1}"
            self._encoded[subject] = self.clip.encode_from_tokens_scheduled(
                self.clip.tokenize(prompt)
            )
        return self._encoded[subject]

    def locate(self, image: Image.Image, subjects: Sequence[str], job: Job) -> dict[str, list[Box]]:
        texts, found = {subject: self._conditioning(subject) for subject in subjects}, {}
        for subject, text in texts.items():
            job.stop_if_cancelled()
            _masks, (boxes,) = self.detect.execute(
                self.model, to_tensor(image), text, refine_iterations=0
            ).args
            found[subject] = [
                Box(
                    box["x"] / image.width,
                    box["y"] / image.height,
                    (box["x"] + box["width"]) / image.width,
                    (box["y"] + box["height"]) / image.height,
                )
                for box in boxes
            ]
        return found
