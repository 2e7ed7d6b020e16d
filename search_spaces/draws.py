"""Drawing hyperparameters up front, with Optuna."""

import warnings
from collections.abc import Sequence

from search_spaces.layers import is_integer_setting
from search_spaces.sweep import Sweep

Draw = dict[str, float]


def draw(sweep: Sweep, stored: Sequence[Draw] = ()) -> list[Draw]:
    """The stored draws, followed by as many new ones as the sweep needs."""
    search = sweep.search
    if search is None or len(stored) >= search.draws:
        return list(stored)

    import optuna  # slow, and a resumed sweep does without it

    space: dict[str, optuna.distributions.BaseDistribution] = {
        key: optuna.distributions.FloatDistribution(
            span.low, span.high, log=span.kind == "log_uniform"
        )
        for key, span in sorted(search.space.items())
    }
    seed = sweep.fixed["seed"]
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = (
            optuna.samplers.QMCSampler(qmc_type="sobol", scramble=True, seed=seed)
            if search.sampler == "sobol"
            else optuna.samplers.RandomSampler(seed=seed)
        )
    study = optuna.create_study(sampler=sampler)
    # Sobol learns its space from a finished trial; without one, its first draw would be random.
    corner = {key: span.low for key, span in search.space.items()}
    study.add_trial(optuna.trial.create_trial(params=corner, distributions=space, value=0))

    integers = {key for key in space if is_integer_setting(key)}
    fresh = [
        {
            key: round(value) if key in integers else float(f"{value:.6g}")
            for key, value in study.ask(space).params.items()
        }
        for _ in range(search.draws)
    ]
    return [*stored, *fresh[len(stored) :]]
