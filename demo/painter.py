"""Two painters with no model, which show what a real one is handed."""

from torch import Tensor

_MAGENTA = 1.0, 0.0, 1.0


class KeepsDrafts:
    keeps_drafts = True

    def paint(self, image: Tensor, *how: object) -> Tensor:
        return image


class Marks:
    only_marks = True

    def paint(self, image: Tensor, mask: Tensor, *how: object) -> Tensor:
        return image.where(mask[..., None] == 0, image.new_tensor(_MAGENTA))
