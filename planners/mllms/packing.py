"""Runs several texts after one shared head in a single pass, each blind to the others."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Packed(NamedTuple):
    """Texts laid end to end."""

    ids: Tensor
    # Each token's place in its own text, and the number of that text.
    offsets: Tensor
    owners: Tensor
    # The index of each text's last token.
    ends: Tensor

    @classmethod
    def of(cls, texts: Sequence[Sequence[int]], device: torch.device) -> "Packed":
        lengths = torch.tensor(list(map(len, texts)))
        ids = torch.tensor([token for text in texts for token in text])
        offsets = torch.cat([torch.arange(len(text)) for text in texts])
        parts = ids, offsets, torch.repeat_interleave(lengths), lengths.cumsum(0) - 1
        return cls(*(part.to(device) for part in parts))

    def attention_mask(
        self, head_length: int, dtype: torch.dtype, with_head: bool = False
    ) -> Tensor:
        """Returns the additive mask for the texts' rows, and `with_head` for the head's too."""
        owners = torch.cat([self.owners.new_full((head_length,), -1), self.owners])
        first_row = 0 if with_head else head_length
        sees = ((owners[:, None] == owners) | (owners == -1)).tril_()[first_row:]
        mask = torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min / 4)
        return mask[None, None]
