"""Why hosts do not join. Ray drops the reasons, so the provider leaves them on the head's disk."""

from pathlib import Path

from pydantic import BaseModel

# One host may be unlucky. So many in a row mean that the set-up itself is broken.
FAILED_SETUPS = 3


class Trouble(BaseModel):
    time: float
    reason: str


class HostTroubles(BaseModel):
    refusal: Trouble | None = None  # the cloud's latest
    failed_setups: list[Trouble] = []  # of the latest hosts, since one was last set up

    @classmethod
    def read(cls, since: float) -> "HostTroubles":
        if not _file().exists():
            return cls()
        known = cls.model_validate_json(_file().read_bytes())
        return cls(
            refusal=known.refusal if known.refusal and known.refusal.time >= since else None,
            failed_setups=[failure for failure in known.failed_setups if failure.time >= since],
        )

    def write(self) -> None:
        draft = _file().with_suffix(".draft")
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(self.model_dump_json())
        draft.replace(_file())


def _file() -> Path:
    return Path("~/.icl-sweep/host-troubles.json").expanduser()
