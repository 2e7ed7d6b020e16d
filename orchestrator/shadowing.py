"""`python -m` puts the current folder first, where a user's `analysis.py` would hide ours."""

import importlib.util
import sys
from pathlib import Path

_PACKAGES = ("analysis", "search_spaces", "trainers")


def refuse_shadowed_packages() -> None:
    ours = Path(__file__).resolve().parents[1]
    for name in _PACKAGES:
        spec = importlib.util.find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != ours / name / "__init__.py":
            print(
                f"Error: {spec.origin} hides icl-sweep's own `{name}` package. Rename it, "
                "or use the `icl-sweep` command, which ignores the current folder.",
                file=sys.stderr,
            )
            sys.exit(2)
