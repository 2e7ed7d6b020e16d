"""The tests of a scorecard. Each is the built-in sweep scorecard_NAME, and a store called NAME."""

TESTS = {
    "few_shot": "Few-shot ICL",
    "memorising": "Memorising in weights",
    "regression": "Regression",
    "markov": "Markov chains",
    "recall": "Associative recall",
}
