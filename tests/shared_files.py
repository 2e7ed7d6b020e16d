"""What some tests need and git does not hold: Omniglot, reference values and trial installs."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(
    not (SHARED / "reference").is_dir(), reason="needs ../shared, which a clone does not have"
)

INSTALLS = ROOT / "build" / "installs"
JAX11 = ROOT / "build" / "jax11"

needs_installs = pytest.mark.skipif(not INSTALLS.is_dir(), reason="`make test-slow` prepares these")
needs_libtpu = pytest.mark.skipif(
    (INSTALLS / "no-libtpu").exists(),
    reason="libtpu cannot be installed here: see build/installs/node/setup.log",
)
