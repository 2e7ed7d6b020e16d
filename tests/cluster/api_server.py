"""A scenario for `confined`: a real Kubernetes API server judges cluster/kuberay.yaml.

No controller and no kubelet runs, so nothing is ever started.
"""

import contextlib
import secrets
import subprocess
import sys
import time
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.cluster.kuberay_file import ACCOUNT, GROUPS, MANIFEST
from tests.commands import PATIENCE

ETCD = "http://127.0.0.1:2379"
TRY = ["apply", "--dry-run=server", "--validate=strict", "--filename=-"]


@contextlib.contextmanager
def api_server(folder):
    """Yields a `kubectl` that returns its status and all that it printed."""
    token, key = secrets.token_hex(16), folder / "accounts.pem"
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = rsa.generate_private_key(65537, 2048)
    key.write_bytes(private.private_bytes(*form, serialization.NoEncryption()))
    etcd = ["etcd", f"--data-dir={folder}/etcd", "--listen-peer-urls=http://127.0.0.1:2380"]
    etcd += [f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}"]
    server = ["kube-apiserver", f"--etcd-servers={ETCD}", f"--cert-dir={folder}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
    server += ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
    server += [f"--token-auth-file={folder}/tokens.csv", "--service-account-issuer=test"]
    server += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    client = ["kubectl", "--kubeconfig=/dev/null", f"--cache-dir={folder}/cache"]
    client += ["--server=https://127.0.0.1:6443", f"--token={token}"]
    client += [f"--certificate-authority={folder}/apiserver.crt"]

    def kubectl(*arguments, text=""):
        done = subprocess.run([*client, *arguments], input=text, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    log = folder / "servers.log"
    with log.open("w") as output:
        servers = [subprocess.Popen(each, stdout=output, stderr=output) for each in (etcd, server)]
    try:
        deadline = time.monotonic() + PATIENCE
        while kubectl("get", "--raw=/api/v1/namespaces/default")[0]:
            assert all(each.poll() is None for each in servers), log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(1)
        yield kubectl
    finally:
        for each in servers:
            each.kill()
            each.wait()


def pods():
    """The operator would make these. The CRD knows their keys, but not the rules for a pod."""
    for number, group in enumerate(GROUPS):
        metadata = group["template"].get("metadata", {}) | {"name": f"pod-{number}"}
        yield group["template"] | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}


def scenario(kubectl, crd):
    def accepted(*arguments, text=""):
        status, said = kubectl(*arguments, text=text)
        assert status == 0, said
        return said

    def refused(text, old, new):
        assert old in text
        status, said = kubectl(*TRY, text=text.replace(old, new))
        assert status != 0, said
        return said

    accepted("create", f"--filename={crd}")
    deadline = time.monotonic() + PATIENCE
    while kubectl("get", "rayjobs")[0]:  # `kubectl wait` fails on a CRD that has no status yet
        assert time.monotonic() < deadline
        time.sleep(1)
    job = MANIFEST.read_text()
    assert "rayjob.ray.io/icl-sweep created" in accepted(*TRY, text=job)
    assert "unknown field" in refused(job, "maxReplicas", "maxReplica")
    assert "unknown field" in refused(job, "nodeSelector", "nodeSelecter")
    assert "Unsupported value" in refused(job, "version: v2", "version: v9")

    accepted("create", "--filename=-", text=yaml.safe_dump(ACCOUNT))
    all_pods = yaml.safe_dump_all(pods())
    assert accepted(*TRY, text=all_pods).count("created") == len(GROUPS)
    assert "must be an integer" in refused(all_pods, "nvidia.com/gpu: '1'", "nvidia.com/gpu: 500m")


with api_server(Path(sys.argv[1])) as client:
    scenario(client, sys.argv[2])
