"""The Ray Tune adapter: an actor that trains one pack after another."""

import contextlib
from typing import TYPE_CHECKING, Any

from ray import tune

from orchestrator.errors import SweepError
from orchestrator.job import Job, TrialReport
from orchestrator.placement import Placement

if TYPE_CHECKING:
    from orchestrator.trial import Trainer


class PackTrainable(tune.Trainable):
    """Keeps no Tune checkpoint: a replacement actor resumes from the store."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["placement"].resources])

    def setup(self, config: dict[str, Any], job: Job) -> None:  # type: ignore[override]
        self._job = job
        self._placement: Placement = config["placement"]
        self._trainer: Trainer | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._pack = self._job.packs[new_config["pack"]]
        if self._trainer:
            self._trainer.assign(self._pack)
        return True

    def step(self) -> dict[str, Any]:
        try:
            report = (self._trainer or self._start_trainer()).advance()
        except SweepError as error:
            report = TrialReport(fatal=str(error), done=True)
        return {"report": report, "done": report.done}

    def cleanup(self) -> None:
        if self._trainer:
            with contextlib.suppress(SweepError):  # the last checkpoint still stands
                self._trainer.save()

    def _start_trainer(self) -> "Trainer":
        # Imported here because the driver imports this module, and has no use for JAX.
        from orchestrator.trial import Trainer
        from orchestrator.worker_setup import open_devices

        self._trainer = Trainer(self._job, open_devices(self._placement))
        self._trainer.assign(self._pack)
        return self._trainer
