"""A painter with no model."""

from torch import Tensor


class KeepsDrafts:
    keeps_drafts = True

    def paint(self, image: Tensor, *how: object) -> Tensor:
        return image
