"""A scorecard's folder: an ordinary store for each test, and one file for what those lack."""

from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from analysis.store.files import Store
from search_spaces.addresses import within, without_options
from search_spaces.errors import InputError
from search_spaces.tasks.scorecard import TESTS

CARD = "scorecard.json"


class StepTimes(BaseModel):
    """Of all architectures, measured by turns in one process."""

    test: str
    device: str
    seconds: dict[str, float]  # by architecture
    plain_kernels: bool = False


class Card(BaseModel):
    newcomer: str | None = None  # None while there are only the baselines
    failures: dict[str, str] = {}  # by test: what stopped the newcomer there, the last time
    not_taken: list[str] = []  # settings of `--set` that reach only the baselines' layers
    times: StepTimes | None = None
    why_untimed: str = ""


class Test(NamedTuple):
    name: str
    store: Store

    @property
    def title(self) -> str:
        return TESTS[self.name]

    @property
    def sweep(self) -> str:
        return f"scorecard_{self.name}"


def each_test(folder: Store) -> list[Test]:
    """Begun or not."""
    return [Test(name, Store.at(within(folder.location, name))) for name in TESTS]


def scorecard_around(store: Store) -> Store | None:
    """The folder of the scorecard of which this store is a test, if it is one."""
    place = without_options(store.location)
    parent, _, name = place.rpartition("/")
    if name not in TESTS or parent.endswith("/"):  # a bucket has no folder around it
        return None
    folder = Store.at(f"{parent or '/'}{store.location.removeprefix(place)}")
    return folder if CARD in folder.names() else None


def read_card(folder: Store) -> Card | None:
    """None if the folder is no scorecard's."""
    data = folder.read(CARD)
    try:
        return None if data is None else Card.model_validate_json(data)
    except ValidationError:
        raise InputError(
            f"{folder.describe(CARD)}: is damaged. Delete it, and run the scorecard's command "
            "again. Nothing will train twice."
        ) from None


def write_card(folder: Store, card: Card) -> None:
    folder.write(CARD, card.model_dump_json(indent=2).encode())
