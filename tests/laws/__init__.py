"""Laws that hold across features, checked on generated histories of real commands, without Ray.

An experiment (`experiments.py`) is a tiny sweep, and a history is a few events (`events.py`) that
befall its store in a lab (`lab.py`). The laws are the plain functions of `of_*.py`, and
`test_laws.py` deals them their cases: a few in `make test`, and many in `make test-slow`.

To add a feature, make a setting of the sweep file a field of `Experiment`, and a command, option
or accident a class of `events.py` that is listed in a theme. Every law of stores then covers it.
What a stage may change goes in `CHANGES` of `of_stages.py`. If the feature promises something
new, write that as a law. Then break the feature, and see a law fail.

Compiling takes most of the time. Reuse a shape that is here, or offer yours only when `deep`. For
the same reason the laws that train share one test file: two would compile everything in two
processes. Those that only plan or import, as of options and notebooks, have files of their own.
"""
