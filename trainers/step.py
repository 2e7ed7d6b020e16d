"""A step of training or scoring, as pure functions. All randomness comes from (seed, step)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from search_spaces.settings.interventions import Intervention, Set, clamps_in_place
from search_spaces.settings.run import ModelSettings, RunSettings
from search_spaces.settings.segments import Ramp
from search_spaces.settings.task_description import LOSS, TRAIN
from trainers import kernels, numerics
from trainers.interventions.ramps import ramped
from trainers.interventions.weights import WeightChanges
from trainers.kernels.accelerator.joined import apart, joined
from trainers.models.clamps import ReadyClamp, replacements
from trainers.models.network import Network
from trainers.models.streams import DROPOUT, with_streams
from trainers.models.taps import CLOSED, Edits, OpenTaps, Taps, sown_by_name
from trainers.models.variables import (
    KEPT,
    STATE,
    Variables,
    count_numbers,
    in_precision,
    next_state,
    stays_finite,
    widened,
)
from trainers.optimizer import Hyperparameters, highest_moments
from trainers.regulariser import regulariser_value, taps_for
from trainers.task import REGULARISER, Arrays, Inputs, Scores, Sequences, Task, call_with
from trainers.transfer import sharded

_INIT_STREAM, _BATCH_STREAM, _DROPOUT_STREAM = 0, 1, 2
_RESET_STREAM = 4  # 3 is a pool's

Tree = TypeVar("Tree")


@dataclass(frozen=True)
class Program:
    """Everything that is compiled in. Runs with equal programs share their compiled code."""

    task: Task
    model: ModelSettings
    batch_size: int
    precision: str
    mesh: Mesh | None = None  # the devices that share each batch
    kernels: str = kernels.PLAIN
    matmul_precision: str = "default"
    interventions: tuple[Intervention, ...] = ()  # but for `set`: each segment has its own program
    ramps: tuple[Ramp, ...] = ()
    clamps: tuple[ReadyClamp, ...] = ()  # those that are in place

    @classmethod
    def of(cls, run: RunSettings, task: Task, mesh: Mesh | None = None) -> "Program":
        """With the plain model, which takes every JAX transformation."""
        return cls(
            task,
            run.model,
            run.batch_size,
            run.precision,
            mesh,
            matmul_precision=run.matmul_precision,
            interventions=tuple(each for each in run.interventions if not isinstance(each, Set)),
        )

    def with_kernels(self) -> "Program":
        """As runs are trained and scored on this process's device, which it opens."""
        return replace(self, kernels=kernels.choose(self.mesh))

    def at(self, step: int, clamped: bool | None = None) -> "Program":
        """With the clamps that `clamps_in_place` gives."""
        entries = clamps_in_place(self.interventions, step, clamped)
        return replace(self, clamps=tuple(map(ReadyClamp.of, entries)))

    def network(self, training: bool = False, taps: Taps = CLOSED) -> Network:
        substitutes = kernels.SUBSTITUTES[self.kernels]
        return Network(self.model, self.task.token_count, training, taps, substitutes)

    def as_updated(self, weights: Tree) -> Tree:
        """Weights, or what has their shapes, in the form that the training loop holds them in."""
        return joined(weights) if self.kernels == kernels.ACCELERATOR else weights

    def weight_changes(self, like: Variables) -> WeightChanges:
        return WeightChanges(self.model, self.interventions, like, self.as_updated)

    def fresh_variables(self, key: PRNGKeyArray) -> Variables:
        task, network = self.task, self.network()
        return Variables.of(network.init(key, task.predict, *task.blank_inputs(), mutable=KEPT))

    def apply(
        self,
        state: "State",
        *inputs: Array,
        training: bool = False,
        taps: Taps = CLOSED,
        **options: Any,
    ) -> Any:
        """Run the model in the program's precision. Weights and their gradients stay float32."""
        if self.clamps:
            taps = taps.with_clamps(replacements(self.clamps, partial(self.task.repeats, *inputs)))
        params, inputs = in_precision((state.params, inputs), self.precision)
        given: Any = Variables(params, state.batch_stats).collections(), self.task.predict, *inputs
        network, key = self.network(training, taps), (options.pop("rngs", None) or {}).get(DROPOUT)
        with numerics.matmul_precision(self.matmul_precision):
            return with_streams(lambda keys: network.apply(*given, rngs=keys, **options), key)

    def apply_with_taps(
        self, state: "State", *inputs: Array, edits: Edits
    ) -> tuple[Array, dict[str, Array], dict[str, Array]]:
        """The outputs under these edits, the tapped activations, and what the modules sow."""
        taps = OpenTaps(edits)
        outputs, sown = self.apply(state, *inputs, taps=taps, mutable=["intermediates"])
        tapped = {name: widened(each) for name, each in taps.seen.items()}
        return outputs, tapped, sown_by_name(sown.get("intermediates", {}))


class State(NamedTuple):
    step: Array
    diverged: Array
    params: Any
    batch_stats: Any
    optimizer: Any
    train_sums: dict[str, Array]  # of batch means, since the last evaluation that was due

    @property
    def variables(self) -> Variables:
        return Variables(self.params, self.batch_stats)


def initial_state(program: Program, hyper: Hyperparameters) -> State:
    task = program.task
    variables = program.fresh_variables(_stream(hyper.seed, _INIT_STREAM))
    summed = (*task.metrics_of(TRAIN), *task.chance_reads)
    return State(
        step=jnp.int32(0),
        diverged=jnp.bool(False),
        params=variables.params,
        batch_stats=variables.batch_stats,
        optimizer=program.weight_changes(variables).initial_optimizer(hyper, variables.params),
        train_sums={name: jnp.float32(0) for name in summed},
    )


@numerics.pinned()
def state_shapes(program: Program, run: RunSettings) -> State:
    """Opens no device and computes nothing."""
    shapes: State = jax.eval_shape(
        lambda hyper: initial_state(program, hyper), Hyperparameters.of(run)
    )
    return shapes


def count_parameters(run: RunSettings, task: Task) -> int:
    return count_numbers(state_shapes(Program.of(run, task), run).params)


def training_batch(
    program: Program, arrays: Arrays, seed: ArrayLike, step: ArrayLike
) -> tuple[Inputs, Sequences]:
    key = jax.random.fold_in(_stream(seed, _BATCH_STREAM), step)
    sequence_key, noise_key = jax.random.split(key)
    given = sequence_key, arrays, program.batch_size
    sequences = call_with(program.task.sample, *given, step=lambda: jnp.asarray(step) - 1)
    return _inputs(program, arrays, sequences, noise_key), sequences


def loss_and_gradients(
    program: Program,
    state: State,
    arrays: Arrays,
    batch: tuple[Inputs, Sequences],
    dropout_key: PRNGKeyArray | None = None,
) -> tuple[Scores, Any, Any]:
    """The batch's scores, the gradients of the mean loss plus any regulariser, and the
    model's new state."""
    task, (inputs, sequences) = program.task, batch
    keys = None if dropout_key is None else {DROPOUT: dropout_key}

    def mean_loss(params: Any) -> tuple[Array, tuple[Scores, Any]]:
        outputs, updated = program.apply(
            state._replace(params=params),
            *inputs,
            training=True,
            taps=(taps := taps_for(task)),
            mutable=STATE,
            rngs=keys,
        )
        given = arrays, sequences, widened(outputs)
        scores = widened(call_with(task.score, *given, step=lambda: state.step))
        total = scores[LOSS].mean()
        if (extra := regulariser_value(task, program.model, params, taps, state.step)) is not None:
            total, scores = total + extra, scores | {REGULARISER: extra}
        return total, (scores, next_state(state.batch_stats, updated))

    # A hand-written gradient is traced after `apply` has returned.
    with numerics.matmul_precision(program.matmul_precision):
        gradients, (scores, batch_stats) = jax.grad(mean_loss, has_aux=True)(state.params)
    # JAX gives the conjugate of the direction in which a complex weight raises the loss.
    gradients = jax.tree.map(lambda g: g.conj() if jnp.iscomplexobj(g) else g, gradients)
    return scores, gradients, batch_stats


def train_step(
    program: Program,
    state: State,
    hyper: Hyperparameters,
    arrays: Arrays,
    seed: ArrayLike,
    step: Array,
) -> State:
    """The seed and the step stand apart, since runs that share them share their batch."""
    if program.ramps:
        task, arrays, hyper = ramped(program.ramps, step - 1, program.task, arrays, hyper)
        program = replace(program, task=task)
    changes = program.weight_changes(like := jax.eval_shape(apart, state.variables))
    if changes.resets:
        state = _after_resets(program, changes, state, seed, step - 1)
    batch = training_batch(program, arrays, seed, step)
    dropout_key = jax.random.fold_in(_stream(seed, _DROPOUT_STREAM), step)
    scores, *found = loss_and_gradients(program, apart(state), arrays, batch, dropout_key)
    (params, batch_stats), optimizer = changes.update(
        state.step, hyper, state.variables, state.optimizer, *program.as_updated(found)
    )
    # An infinite second moment freezes its weight for good, and leaves the loss finite.
    weights = jax.tree.map(
        lambda weight, moment: jnp.isfinite(weight) & jnp.isfinite(moment),
        params,
        highest_moments(optimizer),
    )
    others = jnp.isfinite(scores[LOSS]), stays_finite(like, state.batch_stats, batch_stats)
    finite = jnp.stack([leaf.all() for leaf in jax.tree.leaves((weights, others))]).all()
    sums = {name: total + scores[name].mean() for name, total in state.train_sums.items()}
    return State(step, ~finite, params, batch_stats, optimizer, sums)


def score_batch(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    noise_key: PRNGKeyArray,
    edits: Edits | None = None,
) -> Scores:
    def model(*given: Array) -> Any:
        return widened(program.apply(state, *given, taps=OpenTaps(edits) if edits else CLOSED))

    inputs = _inputs(program, arrays, sequences, noise_key)
    scores = program.task.evaluate(arrays, sequences, inputs, model)
    return sharded(widened(scores), program.mesh, PartitionSpec())


def activations_on_batch(
    program: Program,
    state: State,
    arrays: Arrays,
    sequences: Sequences,
    noise_key: PRNGKeyArray,
    edits: Edits | None = None,
) -> dict[str, Array]:
    inputs = _inputs(program, arrays, sequences, noise_key)
    return program.apply_with_taps(state, *inputs, edits=edits or {})[1]


def _after_resets(
    program: Program, changes: WeightChanges, state: State, seed: ArrayLike, step: Array
) -> State:
    def reset(state: State) -> State:
        fresh = program.fresh_variables(jax.random.fold_in(_stream(seed, _RESET_STREAM), step))
        # Fused with the test of which weights are due, a draw would round differently with each.
        fresh = jax.tree.map(jax.lax.optimization_barrier, fresh)
        variables, optimizer = changes.reset(
            step, *apart((state.variables, state.optimizer)), fresh
        )
        return for_the_loop(program, state._replace(**variables._asdict(), optimizer=optimizer))

    after: State = jax.lax.cond(changes.is_reset_due(step), reset, lambda same: same, state)
    return after


def for_the_loop(program: Program, state: State) -> State:
    return program.as_updated(state)._replace(train_sums=state.train_sums)


def from_the_loop(state: State) -> State:
    return apart(state)


def _stream(seed: ArrayLike, stream: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed), stream)


def _inputs(program: Program, arrays: Arrays, sequences: Sequences, key: PRNGKeyArray) -> Inputs:
    return sharded(program.task.render(key, arrays, sharded(sequences, program.mesh)), program.mesh)
