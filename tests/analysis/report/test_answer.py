"""What a report and the terminal say first, for every kind of store."""

import dataclasses
import re

import pytest

import analysis
from analysis.report.answer import answer, findings
from analysis.report.contents import Split, sections
from analysis.report.explained import meaning
from analysis.report.pages import render_comparison, render_report
from analysis.stats.wording import sweep_names
from published import FOLDER
from search_spaces.files.loading import load_sweep
from search_spaces.settings.run import ARCH, BUILT_IN_TASKS, TASK, TASK_OPTIONS
from tests.analysis.report.commands import text_of
from tests.analysis.stats.made_up import BY_LOSS, DIVERGED, made_up

DEPTHS = "grid: {model.depth: [1, 2]}\n"
DEEPER = "claims: [{says: Depth helps, of: {model.depth: 2}, above: {model.depth: 1}}]\n"
SEARCH = "search: {draws: 2, space: {optimizer.max_lr: {log_uniform: [0.001, 0.1]}}}\n"
FROM = "icl-sweep run --from STORE "


def scores(icl, iwl=1 / 32):
    """`icl(row)` is the score on every ICL probe."""
    return lambda row, probe: iwl if probe.startswith("iwl") else icl(row)


def only_deep(row):
    return 0.9 if row["model.depth"] == 2 else 0.5


def test_the_page_opens_with_what_the_terminal_says():
    results = made_up("seeds: 3\n" + DEPTHS + DEEPER, scores(only_deep))
    opening = text_of(render_report(results)).partition("Verdicts in detail")[0]
    lines = [line[11:].strip() for line in findings(results)]
    assert lines[:3] == [
        "The claim is supported.",
        "ICL emerged with “depth 2”.",
        "It did not emerge with “depth 1”: the score stayed near chance, or worse.",
    ]
    assert "supported: Depth helps" in lines
    assert any("0.900 against 0.500, a difference of +0.400 (95% interval" in x for x in lines)
    assert all(line.removeprefix("supported: ") in opening for line in lines)
    assert "Question How does in-context learning depend on depth?" in opening
    assert "6 training runs of 1,000 steps" in opening
    assert "higher is better, and chance is 0.5" in opening


@pytest.mark.parametrize(
    ("icl", "iwl", "why"),
    [
        (0.5, 0.03, "stayed near chance"),
        (0.5, 0.9, "memorised instead"),
        ([0.5, 0.5, 0.55, 0.7], 0.9, "still improving"),
        (0.65, 0.03, "only part of the way"),
    ],
)
def test_a_flat_curve_is_explained_and_can_be_trained_on(icl, iwl, why):
    said = answer(made_up("seeds: 2", scores(lambda _: icl, iwl)))
    assert said.found[0].startswith("ICL did not emerge")
    assert why in said.found[0]
    assert [step.command for step in said.steps] == [FROM + "--set steps=4000"]


@pytest.mark.parametrize(("rising", "ending"), [(1, ", in 1 of 3 runs."), (3, ".")])
def test_one_run_that_is_still_improving_does_not_speak_for_the_others(rising, ending):
    curves = scores(lambda row: [0.5, 0.5, 0.55, 0.7] if row["seed"] < rising else 0.5)
    said = answer(made_up("seeds: 3", curves))
    assert said.found[0].endswith(f"still improving at its last evaluation{ending}")


def test_a_sweep_that_diverged_is_sent_to_a_lower_rate():
    said = answer(made_up("seeds: 2\n" + DEPTHS + DEEPER, lambda *_: 0.5, lambda _: DIVERGED))
    assert "every run diverged" in said.found[1]
    [step] = said.steps
    assert step.command == FROM + "--set optimizer.max_lr=0.001 --out results/STORE-lower-rate"


def test_without_claims_a_loss_is_best_where_it_is_lowest():
    results = made_up(DEPTHS, lambda row, _: row["model.depth"] / 4, task=BY_LOSS)
    said = answer(results)
    assert "best with “depth 1” (0.250), and worst with “depth 2” (0.500)" in said.found[-1]
    assert "lower is better" in " ".join(said.design)
    assert "no difference has been tested" in said.sure[0]


def spread(row):
    return 0.8 + (row["model.depth"] - 1) * [0.19, 0.0, 0.1][row["seed"] % 3]


@pytest.mark.parametrize(
    ("text", "icl", "why", "options"),
    [
        ("seeds: 3\n", spread, "seeds differ too much", "--set seeds=6"),
        ("seeds: 3\n" + SEARCH, spread, "seeds differ too much", "--confirm 6"),
        ("seeds: 1\n", spread, "One seed cannot show", "--set seeds=3"),
        ("seeds: 3\n", lambda _: 0.5, "comparing them says nothing", "--set steps=4000"),
        ("seeds: 3\n", lambda _: [0.5, 0.6, 0.8, 0.9], "still improving", "--set steps=4000"),
        ("seeds: 3\n", lambda _: 0.8, "test set is too small", "--set eval_sequences=4096 --out"),
        ("seeds: 3\n", lambda _: 1.0, "Make it harder", None),
        ("seeds: 3\n", lambda _: [0.5, 0.6, 0.8, 0.96], "earlier `step`", None),
    ],
)
def test_an_open_claim_has_its_reason_and_the_command_for_that_reason(text, icl, why, options):
    [step] = answer(made_up(text + DEPTHS + DEEPER, scores(icl))).steps
    assert step.why.startswith("Claim 1 is un")
    assert why in step.why
    assert step.command.startswith(FROM + options) if options else step.command is None


@pytest.mark.parametrize(
    ("claim", "outcome", "advised"),
    [
        ("of: {model.depth: 2}, above: {model.depth: 1}", "supported", False),
        ("of: {model.depth: 3}, above: {model.depth: 2}", "undecided", False),
        ("of: {model.depth: 1}, above: chance", "contradicted", True),
    ],
)
def test_longer_training_is_advised_only_where_a_claim_waits_for_it(claim, outcome, advised):
    text = f"seeds: 3\ngrid: {{model.depth: [1, 2, 3]}}\nclaims: [{{{claim}}}]"
    said = answer(made_up(text, scores(lambda row: 0.5 if row["model.depth"] == 1 else 0.99)))
    assert said.claims[0][0].outcome == outcome
    assert [s.command for s in said.steps if s.command] == [FROM + "--set steps=4000"] * advised


@pytest.mark.parametrize(
    ("text", "explained"),
    [
        (
            "grid: {data.p_bursty: [0, 1]}",
            "p_bursty ( data.p_bursty ): The share of training sequences that are bursty",
        ),
        (SEARCH, "learning rate ( optimizer.max_lr ): The learning rate at the end of the warmup"),
        (
            "conditions: {plain: {}, skewed: {data.zipf: 1}}",
            "plain is the condition that changes nothing. skewed is the condition with Zipf "
            "exponent 1. Zipf exponent ( data.zipf ): The skew of the classes.",
        ),
    ],
)
def test_what_is_varied_is_explained_before_the_answer(text, explained):
    page = text_of(render_report(made_up(text, lambda *_: 0.5)))
    assert explained in page.partition(" Answer ")[0]


def test_a_comparison_explains_each_setting_once():
    text = "grid: {{model.depth: [1, {0}]}}\ndata.burst: {0}"
    sweeps = [made_up(text.format(n), lambda *_: 0.5) for n in (2, 3)]
    page = text_of(render_comparison(sweeps))
    assert page.count("The number of layers.") == page.count("appears in a bursty context.") == 1


def test_every_setting_of_every_task_has_a_meaning():
    for task in BUILT_IN_TASKS:
        sweep = load_sweep(f"{{task.name: {task}}}")
        options = [TASK_OPTIONS + name for name in sweep.task.options]
        assert {key for key in sweep.setting_keys() if not meaning(sweep, key)} == {ARCH, TASK}
        assert len({meaning(sweep, key) for key in options}) == len(options)


def test_a_meaning_leaves_the_rule_for_its_default_to_the_manual():
    assert meaning(load_sweep("{seeds: 1}"), "data.classes") == "Classes to train on."


def test_a_further_probe_is_explained_by_the_title_of_its_figure():
    found = sections(analysis.load(FOLDER / "transience-laptop"), Split())
    [further] = (each for each in found if each.title == "Further probes")
    assert all(f"“{plot.title}”" in further.explanation for plot in further.figures.values())


def test_a_long_folder_is_named_once_in_what_to_do_next():
    folder = "/a <folder>/with a very long name"
    results = made_up(DEPTHS + DEEPER, scores(only_deep))
    page = render_report(dataclasses.replace(results, published=True, location=f"{folder}/c"))
    steps = page.partition(b'id="next"')[2].partition(b"<h2")[0]
    shown, folds = re.subn(rb'<span class="folded">.*?</span>', b"", steps)
    assert (folds, text_of(steps).count(folder), text_of(shown).count(folder)) == (4, 5, 1)


def test_the_page_and_the_terminal_share_one_answer():
    results = made_up(DEPTHS, lambda *_: 0.5)
    assert answer(results) is answer(results)


def test_a_claim_about_iwl_gets_no_advice_about_icl():
    claim = "claims: [{of: {model.depth: 2, probe: iwl}, above: {model.depth: 1, probe: iwl}}]"
    [step] = answer(made_up("seeds: 3\n" + DEPTHS + claim, scores(only_deep))).steps
    assert step.command == FROM + "--set steps=4000"
    assert "ICL" not in step.why


def test_a_contradiction_that_the_interval_does_not_show_has_its_reason():
    results = made_up("seeds: 3\nclaims: [{above: chance}]", scores(lambda _: 0.5))
    [(verdict, numbers)] = answer(results).claims
    assert (verdict.outcome, verdict.weakest.high > 0) == ("contradicted", True)
    assert "No seed beat chance within these steps." in numbers


def test_the_opening_is_set_for_a_reader():
    text = "description: Depth and ICL\n" + SEARCH + DEPTHS
    claim = "claims: [{of: {model.depth: 1}, near: {model.depth: 2}, margin: 0.1}]"
    results = made_up(text + claim, scores(only_deep), sets=["search.confirm=3", "seeds=1"])
    page = text_of(render_report(results))
    assert "changed from its file: seeds=1 · 16 runs, all finished Topic Depth and ICL." in page
    assert "a difference of \N{MINUS SIGN}0.400" in page
    assert " -0." not in page
    assert "data · 3 fresh seeds after the search · seeds=1" in results.manifest.sweep.caption()
    assert "search.confirm=" not in page


def test_a_published_store_is_never_the_one_that_a_command_changes():
    results = made_up(DEPTHS + DEEPER, scores(only_deep))
    results = dataclasses.replace(results, published=True, location="/a b/c")
    commands = [step.command for step in answer(results).steps]
    assert analysis.verdicts(results)[0].command == commands[0]
    assert len(commands) == 2
    assert all("--reuse '/a b/c' --out results/c-" in each for each in commands)


def test_how_sure_names_the_claims_that_a_caveat_limits():
    claims = "claims: [{of: {probe: iwl}, near: chance, margin: 0.1}, {above: chance}]"
    said = answer(made_up("seeds: 2\n" + claims, scores(lambda _: [0.5, 0.6, 0.7, 0.9])))
    assert "A score was still improving at its last evaluation (claim 2)." in said.sure


@pytest.mark.parametrize(
    ("sets", "names"),
    [
        (["name=other"], ["mine", "other"]),
        (["seeds=2"], ["mine", "mine (seeds=2)"]),
        ([], ["mine (1)", "mine (2)"]),
    ],
)
def test_compared_sweeps_are_named_by_what_tells_them_apart(sets, names):
    sweeps = [made_up("seeds: 1", lambda *_: 0.5, sets=each) for each in ([], sets)]
    assert sweep_names(sweeps) == names


def test_a_boundary_search_answers_with_its_thresholds():
    found = answer(analysis.load(FOLDER / "phase_diagram-laptop")).found
    assert ("1,362" in found[0], "25 of the 63 runs" in found[-1]) == (True, True)


def test_the_opening_gives_the_final_score_that_the_summary_gives():
    """The draw with the best peak is not the one that ends best."""
    results = made_up(SEARCH, scores(lambda row: 0.9 if row["draw"] else [0.5, 0.99, 0.99, 0.6]))
    assert analysis.condition_summary(results)["final_icl"].to_pylist() == [0.6]
    assert answer(results).found[-1] == "Final ICL is 0.600."
