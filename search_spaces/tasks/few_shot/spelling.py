"""Labels as words of several tokens."""

from typing import Any, NamedTuple, Self

import numpy as np

from search_spaces.settings.run import DataSettings


class Spelling(NamedTuple):
    """Pairs each number below `words` with a word. The first `vocabulary` numbers already show
    every token in every place, so any later one is a new combination of known tokens."""

    tokens: int
    vocabulary: int

    @classmethod
    def of(cls, data: DataSettings) -> Self:
        """With the smallest vocabulary that has a word for every label."""
        labels = data.outputs + data.novel_labels
        root = round(labels ** (1 / data.label_tokens))
        return cls(data.label_tokens, root + (root**data.label_tokens < labels))

    @property
    def words(self) -> int:
        return int(self.vocabulary**self.tokens)

    def spell(self, labels: Any) -> Any:
        """Each label's tokens, along a new last axis: its digits, each turned by the first."""
        places, labels = np.arange(self.tokens), labels[..., None]
        turns = (labels + places) * (places > 0)
        return (labels // self.vocabulary**places + turns) % self.vocabulary

    def extend(self, labels: Any, place: int, tokens: Any) -> Any:
        """The labels that begin as these do, which lie below vocabulary ** place, and go on with
        `tokens`."""
        digits = (tokens - labels - place) % self.vocabulary
        return labels + digits * self.vocabulary**place
