"""A stand-in for JAX's CUDA plugin, installed as pip installs it, for the real JAX to find.

It starts as the real one does: it checks CUDA's libraries, has jaxlib read the variables, and only
then registers a backend. That backend is a CPU.
"""

from importlib import metadata

JAXLIB = metadata.version("jaxlib")

_SOURCE = """
from jax._src import hardware_utils, xla_bridge
from jaxlib import xla_client

hardware_utils.has_visible_nvidia_gpu = lambda: {has_card}

def initialize():
    {check}
    print(xla_client.generate_pjrt_gpu_plugin_options())
    xla_bridge.register_backend_factory("cuda", {client}, priority=500, fail_quietly=False)
"""


def install(
    folder,
    version=JAXLIB,
    cuda=13,
    check="pass",
    has_card=True,
    client="xla_bridge.make_cpu_client",
):
    package = folder / "jax_plugins" / f"xla_cuda{cuda}"
    package.mkdir(parents=True)
    source = _SOURCE.format(check=check, has_card=has_card, client=client)
    (package / "__init__.py").write_text(source)
    for half in ("plugin", "pjrt"):
        info = record(folder, f"jax-cuda{cuda}-{half}", version)
    entry = f"[jax_plugins]\nxla_cuda{cuda} = jax_plugins.xla_cuda{cuda}\n"
    (info / "entry_points.txt").write_text(entry)


def record(folder, name, version):
    (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    return info
