"""A real Kubernetes API server on loopback, with no nodes."""

import json
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.processes import Background, run, wait_for


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, folder: Path, port: int, token: str):
        authority = str(folder / "apiserver.crt")
        server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": authority}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.config = folder / "kubeconfig"
        self.config.write_text(json.dumps(config))
        self._command = ("kubectl", f"--kubeconfig={self.config}", f"--cache-dir={folder}/cache")

    def kubectl(self, *words, document=None, status=(0,)):
        return run(*self._command, *words, stdin=json.dumps(document), status=status)


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    store, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token, key = free_port(), secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    run("openssl", "genrsa", "-out", key, "2048")
    etcd = [f"--listen-client-urls={store}", f"--advertise-client-urls={store}"]
    etcd += [f"--listen-peer-urls={peer}", f"--data-dir={folder}/etcd"]
    server = [
        *(f"--etcd-servers={store}", f"--cert-dir={folder}", f"--secure-port={port}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *("--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=test", f"--token-auth-file={folder}/tokens.csv"),
        # No controller runs that would make the default account.
        "--disable-admission-plugins=ServiceAccount",
    ]
    with Background("etcd", *etcd), Background("kube-apiserver", *server) as api:
        found = Cluster(folder, port, token)

        def is_ready():
            assert api.process.poll() is None, api.output()
            return found.kubectl("get", "--raw=/readyz", status=(0, 1)).stdout == "ok"

        wait_for(is_ready, "the API server")
        yield found
