"""The sweeps that histories happen to."""

from dataclasses import dataclass

import numpy as np
import yaml
from hypothesis import strategies as st

from tests.laws.copies import POOL_SEED

STEPS = 6
DIVERGES = 1e38  # a learning rate

SHARED = {
    "name": "laws",
    "steps": STEPS,
    "eval_every": 3,
    "checkpoint_every": 2,
    "eval_sequences": 32,
    "batch_size": 4,
    "model.arch": "rnn",
    "model.depth": 1,
    "model.width": 8,
    "optimizer.max_lr": 0.03,
    "optimizer.warmup_steps": 2,
}
# With one exemplar a class and no noise, both kinds of classes share their compiled code.
FEW_SHOT = {
    "data.classes": 12,
    "data.holdout_classes": 4,
    "data.features": 4,
    "data.labels": 4,
    "data.variation": "single",
    "data.context": 4,
    "data.burst": 2,
}
REGRESSION = {"task.name": "regression", "task.options.dimensions": 2, "task.options.context": 3}
TASKS = {
    "gaussian": FEW_SHOT,
    "whitened": FEW_SHOT | {"data.source": "classes.npy", "data.zipf": 0.5},
    "regression": REGRESSION,
    "markov": {"task.name": "markov", "task.options.states": 3, "task.options.length": 5},
    "recall": {
        "task.name": "recall",
        "task.options.vocabulary": 12,
        "task.options.length": 12,
        "task.options.pairs": 3,
    },
    "own": REGRESSION
    | {"task.name": "my_code:CopiedRegression", "model.arch": "my_code:CopiedRNN"},
}
SEARCHES = {
    "sobol": {},
    "tpe": {"startup_draws": 2, "draws_at_once": 1, "pruner": "asha", "grace_steps": 3},
    "random": {},
    "boundary": {"startup_draws": 2, "draws_at_once": 1},
}
SEARCH_EXTENTS = {
    "sobol": {"seeds": 1, "search.draws": 2, "search.confirm": 2},
    "tpe": {"seeds": 1, "search.draws": 3, "search.confirm": 1},
    "random": {"seeds": 2, "search.draws": 2, "search.confirm": 1},
    "boundary": {"seeds": 1, "search.draws": 3},
}

MODULES = {
    "my_code.py": "from tests.laws.copies import CopiedRegression, CopiedRNN\n",
    "my_probes.py": "def same_icl(probe, random):\n    return probe('icl_holdout')\n"
    "def same_iwl(probe, random):\n    return probe('iwl')\n",
    "my_later_probes.py": "def later_iwl(probe, random):\n    return probe('iwl')\n",
}
IN_TRAINING, LATER = "my_probes:same_icl", "my_later_probes:later_iwl"


@dataclass(frozen=True)
class Experiment:
    task: str
    search: str | None = None
    diverges: bool = False  # some runs do
    eval_steps: tuple[int, ...] = ()
    own_probe: bool = False
    heads: bool = False  # a transformer, whose heads are scored
    intervenes: bool = False  # with each verb on weights and values, from its second step at most
    parent_steps: int = 0  # if any, it is a stage that starts from a parent of so many

    @property
    def is_few_shot(self):
        return "task.name" not in TASKS[self.task]

    @property
    def has_pool(self):
        return not self.is_few_shot and self.task != "recall"

    @property
    def second_probe(self):
        """That of IWL, or another one where the task has none."""
        return "icl_picking" if self.task == "recall" else "iwl"

    @property
    def is_adaptive(self):
        return self.search in ("tpe", "boundary")

    @property
    def modules(self):
        """The user's own that training runs."""
        return ["my_code.py"] * (self.task == "own") + ["my_probes.py"] * self.own_probe

    @property
    def axis(self):
        """The grid's key and its two values."""
        if self.diverges and not self.search:
            return "optimizer.max_lr", [0.03, DIVERGES]
        if self.task == "recall":
            return "task.options.pairs", [3, 2]
        return ("data.p_bursty", [0.9, 0]) if self.is_few_shot else ("task.options.pool", [8, 2])

    @property
    def extents(self):
        """Of the whole sweep."""
        if not self.search:
            return {"steps": STEPS, "seeds": 2}
        return {"steps": STEPS} | SEARCH_EXTENTS[self.search]

    @property
    def settings(self):
        """Of one run."""
        probes = [IN_TRAINING] * self.own_probe + ["heads"] * self.heads
        model = {"model.arch": "transformer", "model.heads": 2} if self.heads else {}
        measured = {"eval_steps": list(self.eval_steps), "probes": probes}
        changed = {"interventions": self.interventions} if self.intervenes else {}
        return SHARED | TASKS[self.task] | model | measured | changed

    @property
    def interventions(self):
        data = {"data.zipf": 2} if self.is_few_shot else {"task.options.seed": 1}
        if self.task == "recall":  # each of its options changes a shape
            data = {"optimizer.max_lr": 0.01}
        return [
            {"set": data, "from": 1, "until": 5},
            {"set": {"optimizer.weight_decay": 0.1}, "ramp": 4},
            {"freeze": "final_norm.*", "until": 3},
            {"reset": "head.*", "from": 1, "every": 3},
        ]

    @property
    def sweep(self):
        key, values = self.axis
        sweep = {name: value for name, value in self.settings.items() if name != key}
        sweep |= {"grid": {key: values}, "claims": self.claims}
        if self.search:
            rates = [1e-3, DIVERGES if self.diverges else 0.1]
            sweep |= {f"search.{name}": value for name, value in SEARCHES[self.search].items()}
            sweep["search.sampler"] = self.search
            sweep["search.space"] = {"optimizer.max_lr": {"log_uniform": rates}}
            del sweep["optimizer.max_lr"]
        return sweep | self.extents | ({"start.store": "parent"} if self.parent_steps else {})

    @property
    def claims(self):
        key, (one, other) = self.axis
        predictor = {"markov": "bigram_inference", "recall": "key_lookup"}.get(self.task, "ridge")
        return [
            {"says": "It learns in context", "of": {"at": "peak"}, "above": "chance"},
            {"says": "It learns in weights", "of": {"probe": self.second_probe}, "above": "chance"},
            {"says": "The grid matters", "of": {key: one}, "above": {key: other}},
            {
                "says": "It is as good as a predictor",
                "near": "nearest_neighbour" if self.is_few_shot else predictor,
                "margin": 0.5,
            },
        ]

    def write(self, folder):
        for name, text in MODULES.items():
            (folder / name).write_text(text.replace("'iwl'", repr(self.second_probe)))
        (folder / POOL_SEED).write_text("0")
        random = np.random.RandomState(0)
        np.save(folder / "classes.npy", random.normal(size=(24, 1, 6)) * np.arange(1, 7))
        (folder / "sweep.yaml").write_text(yaml.safe_dump(self.sweep))


@st.composite
def experiments(draw, task, deep, **fixed):
    """`fixed` has strategies that replace those of some fields."""
    fields = {
        "search": st.sampled_from([None] * len(SEARCHES) + list(SEARCHES)),
        "diverges": st.sampled_from([False, False, True]),
        "eval_steps": st.sampled_from([(), (2,), (0, 1, 5)]),
        "own_probe": st.booleans(),
        "heads": st.booleans() if deep and task == "gaussian" else st.just(False),
        "parent_steps": st.sampled_from([0, 0, 1, 3]),
    }
    drawn = draw(st.fixed_dictionaries(fields | fixed))
    # A parent would have to reach them.
    drawn["intervenes"] = deep and drawn["parent_steps"] != 1 and draw(st.booleans())
    # A seed that confirms a search has no parent.
    return Experiment(task, **drawn | ({"parent_steps": 0} if drawn["search"] else {}))
