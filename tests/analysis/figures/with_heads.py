"""Made-up results of a deep model, with the scores of `heads` and `ablations`."""

import dataclasses

import pyarrow as pa

from analysis.store.layout import HEADS_SCHEMA
from tests.analysis.stats.made_up import made_up

DEPTH, HEADS = 12, 4


def with_heads(icl, changes=None, grid="", error=0.016):
    """`changes` has, by (layer, head), what ICL loses without that head. Others lose nothing."""

    def truth(row, probe):
        return icl if probe.startswith("icl") else 1 / 32

    text = f"model: {{depth: {DEPTH}, heads: {HEADS}}}\n{grid}"
    results = made_up(text, truth, error=lambda row, probe: (error, 1024))
    rows = [
        {"run_id": run_id, "step": step, "layer": layer, "head": head}
        | {"previous_token": 0.18, "induction": 0.0, "iwl_without": 1 / 32}
        | {"icl_without": icl - (changes or {}).get((layer, head), 0)}
        for run_id in results.runs["run_id"].to_pylist()
        for step in (500, 1000)
        for layer in range(DEPTH)
        for head in range(HEADS)
    ]
    return dataclasses.replace(results, heads=pa.Table.from_pylist(rows, HEADS_SCHEMA))
