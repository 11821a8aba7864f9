"""Installs the peers, and says how each relay is started."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from common import REPO, binary

TOOLS = REPO / "target/peers"
PEER = str(TOOLS / "peer")
MCPEVAL = TOOLS / "mcpeval/bin/mcpeval"
GREENLIGHT = TOOLS / "venv/bin/greenlight"
CERTIFICATE, KEY = TOOLS / "localhost.pem", TOOLS / "localhost.key"
# The relay has one core, and the client and the server share another.
RELAY_CORE, PEERS_CORE = (["taskset", "-c", str(it)] for it in sorted(os.sched_getaffinity(0))[:2])
DEBIAN = {"openssl": "openssl", "socat": "socat", "nginx": "nginx-light", "wrk": "wrk"}
os.environ["PATH"] += os.pathsep + "/usr/sbin"

# As one would run it for MCP: connections kept, streams not buffered, and reads as large as ours.
NGINX = """daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{}}
http {{
  access_log {folder}/access.log;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  keepalive_requests 100000000;
  upstream mcp {{ server 127.0.0.1:{upstream}; keepalive 64; keepalive_requests 100000000; }}
  server {{
    listen 127.0.0.1:{port} {ssl};
    ssl_certificate {certificate}; ssl_certificate_key {key}; ssl_protocols TLSv1.3;
    location / {{
      proxy_pass {scheme}://mcp; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
      proxy_ssl_protocols TLSv1.3; proxy_ssl_name localhost;
      proxy_ssl_verify on; proxy_ssl_trusted_certificate {certificate};
    }}
  }}
}}
"""


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr)


def build_peer() -> None:
    TOOLS.mkdir(parents=True, exist_ok=True)
    run("rustc", "--edition", "2024", "-O", "-o", PEER, Path(__file__).with_name("peer.rs"))


def evict(program: str) -> None:
    """A file that has just been written is cached in large pages, which count as resident whole."""
    with open(program, "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def install(with_taps: bool) -> None:
    if missing := [package for name, package in DEBIAN.items() if not shutil.which(name)]:
        apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
        run(*apt, "update")
        run(*apt, "install", "-y", *missing)
    if with_taps and not MCPEVAL.exists():
        run("cargo", "install", "--locked", "mcpeval@0.8.0", "--root", MCPEVAL.parents[1])
    if with_taps and not GREENLIGHT.exists():
        run(sys.executable, "-m", "venv", GREENLIGHT.parents[1])
        run(GREENLIGHT.with_name("pip"), "install", "-q", "greenlight-mcp==0.7.0")
    build_peer()
    signing = (
        "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext basicConstraints=CA:false"
    )
    names = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    run("openssl", *signing.split(), *names, "-out", CERTIFICATE, "-keyout", KEY)
    for program in [
        binary(),
        *[str(MCPEVAL)] * with_taps,
        *filter(None, map(shutil.which, DEBIAN)),
    ]:
        evict(program)


@dataclass(frozen=True)
class Relay:
    name: str
    # Ours only.
    flags: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    # Another build of ours.
    program: str = ""

    @property
    def is_ours(self) -> bool:
        return self.name.startswith("mcpblame")

    def environment(self, folder: Path) -> dict[str, str]:
        names = ["MCPBLAME_LOG_DIR", "MCPEVAL_HOME", "GREENLIGHT_SESSIONS_DIR"]
        trust = {"SSL_CERT_FILE": str(CERTIFICATE)}
        return os.environ | dict.fromkeys(names, str(folder)) | trust | dict(self.variables)

    def before(self, server: list[str]) -> list[str]:
        return {
            "direct": server,
            "socat": ["socat", "-b", "65536", "STDIO", f"EXEC:{' '.join(server)},pipes"],
            "mcpeval": [str(MCPEVAL), "shim", "--server", "crm", "--", *server],
            "greenlight": [str(GREENLIGHT), "run", "--", *server],
        }.get(self.name) or [self.program or binary(), *self.flags, "--", *server]

    def listening(
        self, port: int, scheme: str, upstream: int, path: str, folder: Path
    ) -> list[str]:
        url, address = f"{scheme}://127.0.0.1:{upstream}{path}", f"127.0.0.1:{port}"
        where = ["--listen", address, "--upstream", url]
        if self.name.startswith("nginx"):
            settings = folder / "nginx.conf"
            ports = {"port": port, "scheme": scheme, "upstream": upstream}
            tls = {"ssl": "ssl" * (self == TLS_FRONT), "certificate": CERTIFICATE, "key": KEY}
            settings.write_text(NGINX.format(folder=folder, **ports, **tls))
            return ["nginx", "-e", "stderr", "-c", str(settings)]
        return {
            "mcpeval": [str(MCPEVAL), "shim-http", "--server", "crm", *where],
            "greenlight": [str(GREENLIGHT), "run", "--http", url, "--port", str(port)],
        }.get(self.name) or [self.program or binary(), "http", *where, *self.flags]


DIRECT, SOCAT, NGINX_RELAY = Relay("direct"), Relay("socat"), Relay("nginx")
# It gives the server TLS, and is not measured.
TLS_FRONT = Relay("nginx with TLS")
TAPS = [Relay("mcpeval"), Relay("greenlight")]
OURS = Relay("mcpblame")
PARQUET = Relay("mcpblame parquet", ("--log-format", "parquet"))
ADMIN = Relay("mcpblame admin", ("--admin", "0"))
