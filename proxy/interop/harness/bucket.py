"""A real S3 service on loopback: SeaweedFS, with one static credential."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from harness.loopback import get, loopback_address
from harness.processes import Background, run, wait_for

KEYS = {"accessKey": "tester", "secretKey": "not-a-real-secret"}


@dataclass
class Bucket:
    s3: str
    filer: str
    prefix: str = ""

    def fresh(self) -> "Bucket":
        return Bucket(self.s3, self.filer, secrets.token_hex(4))

    @property
    def url(self) -> str:
        return f"s3://logs/{self.prefix}"

    @property
    def secret(self) -> dict[str, str]:
        """What a pod needs to ship here."""
        return {
            "MCPBLAME_SHIP": self.url,
            "AWS_ENDPOINT_URL": self.s3,
            "AWS_ACCESS_KEY_ID": KEYS["accessKey"],
            "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"],
        }

    def put_empty(self, keys: list[str]) -> None:
        with closing(HTTPConnection(self.filer.removeprefix("http://"), timeout=60)) as filer:
            for key in keys:
                filer.request("PUT", quote(f"/buckets/logs/{self.prefix}/{key}"), b"")
                reply = filer.getresponse()
                answer = reply.read()
                assert reply.status == 201, answer

    def download(self, folder: Path, path: str = "") -> Path:
        """By SeaweedFS's own file interface, so that no code of ours has a part in it."""
        url = self.filer + quote(path or f"/buckets/logs/{self.prefix}")
        folder.mkdir(parents=True, exist_ok=True)
        listing = json.loads(get(f"{url}/?limit=9999", Accept="application/json"))
        for entry in listing["Entries"] or []:
            name = Path(entry["FullPath"]).name
            if entry["Mode"] >> 31:
                self.download(folder / name, entry["FullPath"])
            else:
                (folder / name).write_bytes(get(f"{url}/{name}"))
        return folder


@contextmanager
def seaweedfs(folder: Path, name: str = "logs") -> Iterator[Bucket]:
    # It names sockets in /tmp after its ports, so two of them must differ in those too.
    address, first = loopback_address(), 10_000 + os.getpid() % 2_500 * 4
    ports = {part: first + at for at, part in enumerate(["master", "volume", "filer", "s3"])}
    found = Bucket(*(f"http://{address}:{ports[part]}" for part in ["s3", "filer"]))
    identity = {"name": "tester", "credentials": [KEYS], "actions": ["Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    flags = [
        *(f"-{part}.port={port}" for part, port in ports.items()),
        *(f"-ip={address}", f"-ip.bind={address}", f"-s3.ip.bind={address}", f"-dir={folder}"),
        *("-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"),
        *(f"-filer.localSocket={folder}/filer", f"-s3.localSocket={folder}/s3"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=40", "-volume.minFreeSpace=0"),
    ]
    with Background("weed", "server", *flags) as server:

        def is_up():
            assert server.process.poll() is None, server.output()
            return get(f"{found.s3}/healthz") is not None

        wait_for(is_up, "SeaweedFS")
        run(
            "weed",
            "shell",
            f"-master={address}:{ports['master']}",
            stdin=f"s3.bucket.create -name {name}\n",
        )
        yield found
