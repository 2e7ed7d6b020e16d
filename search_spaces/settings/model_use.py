"""What one architecture makes of a sweep's model settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from search_spaces.settings.fields import Frozen
from search_spaces.settings.run import ARCHITECTURES, is_model_option

DEPTH, HEADS, SCALED = "model.depth", "model.heads", "model.scale_residuals"
# Only the architecture's own layers can read these and its options. The rest apply around them.
OF_LAYERS = (DEPTH, HEADS, SCALED)
_NEVER_READ = {
    "lstm": (HEADS, SCALED),
    "rnn": (HEADS, SCALED),
    "gru": (HEADS, SCALED),
    "ssm": (HEADS,),
}


def built_in_ignores(arch: str, key: str) -> bool:
    return arch in ARCHITECTURES and (is_model_option(key) or key in _NEVER_READ.get(arch, ()))


class ModelUse(Frozen):
    """The driver finds it, and a store keeps it, so that its runs keep their ids and meaning."""

    # Each swept setting that it never reads, with the value that its runs have for all of them.
    # Stores of earlier releases have runs for several values, or for every draw: that is `[]`.
    unread: dict[str, list[Any]] = Field(default_factory=dict)
    # The options for which null is passed on. For any other it leaves the field at its default,
    # which is None too, unless the store is from an earlier release.
    nulls: tuple[str, ...] = ()

    def trains_once(self, key: str) -> bool:
        return len(self.unread.get(key, ())) == 1

    def without_repeats(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        found = dict(settings)
        for key, held in self.unread.items():
            if held and found.get(key) not in held:
                found[key] = held[0]
            if found.get(key) is None:
                found.pop(key, None)
        return found

    def as_trained(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {
            key: value
            for key, value in self.without_repeats(settings).items()
            if value is not None or not is_model_option(key) or key in self.nulls
        }
