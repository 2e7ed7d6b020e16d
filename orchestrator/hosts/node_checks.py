"""What every machine must pass before it trains for a sweep on a cluster."""

import hashlib
import platform
import uuid
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from analysis.store.files import Store
from analysis.store.layout import TEMPORARY_SUFFIX
from analysis.store.lock import read_holder
from search_spaces.errors import OWN_PACKAGES, SweepError

Code = Mapping[str, str]

SHARE_THE_STORE = "Give --out a gs:// or s3:// location, or a folder that every node mounts."

_LIBRARIES = ("flax", "jax", "jaxlib", "numpy", "optax")


def installed_code() -> Code:
    """Everything that decides a run's numbers. Ray itself compares Python's version and its own."""
    root, source = Path(__file__).resolve().parents[2], hashlib.sha256()
    patterns = ("*.py", "*.pyi")  # a package's stub says what its public names stand for
    files = (
        path for name in OWN_PACKAGES for each in patterns for path in (root / name).rglob(each)
    )
    for path in sorted(files):
        name = path.relative_to(root).as_posix()
        if "/." not in name:  # editors and notebooks leave hidden copies
            source.update(f"{name}\0{path.read_text(encoding='utf-8')}\0".encode())
    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    return {"icl-sweep source": source.hexdigest()[:12]} | libraries


def check_node(store: Store, lock_token: str, drivers_code: Code) -> None:
    node, code = platform.node(), installed_code()
    if differences := [
        f"{name} {code.get(name)}, not {version}"
        for name, version in drivers_code.items()
        if code.get(name) != version
    ]:
        raise SweepError(
            f"The node {node} runs other code than this command: {'; '.join(differences)}. "
            "Install the same checkout on every node, as `ray up` does, and run it again."
        )
    try:
        holder = read_holder(store)
        if holder is None or holder.token != lock_token:
            raise SweepError(
                f"--out {store.location}: the node {node} does not see what this command "
                f"wrote there. {SHARE_THE_STORE}"
            )
        probe = f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}"
        store.write(probe, b"")
        store.delete(probe)
    except OSError as error:
        raise SweepError(
            f"--out {store.location}: the node {node} cannot write there: {error}. "
            "Give its user or service account the right to read, write and delete."
        ) from None
