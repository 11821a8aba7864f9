"""A real nginx that deals out requests to replicas."""

import os
import signal
import socket
from pathlib import Path

from harness.loopback import loopback_address
from harness.processes import Background, wait_for

SETTINGS = """daemon off; pid {folder}/nginx.pid; {user}
events {{}}
http {{
  access_log off;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  upstream replicas {{ {servers} }}
  server {{
    listen {address};
    location / {{ proxy_pass http://replicas; proxy_set_header Host localhost; }}
  }}
}}
"""


class Nginx(Background):
    def __init__(self, folder: Path, weights: dict[str, int]):
        self.address, self._settings = f"{loopback_address()}:8080", folder / "nginx.conf"
        self._write(weights)
        super().__init__("nginx", "-p", folder, "-e", "stderr", "-c", self._settings)
        wait_for(self._listens, "nginx")

    def _listens(self) -> bool:
        assert self.process.poll() is None, self.output()
        with socket.socket() as probe:
            return probe.connect_ex((self.address.split(":")[0], 8080)) == 0

    def _write(self, weights: dict[str, int]) -> None:
        servers = " ".join(f"server {it} weight={weight};" for it, weight in weights.items())
        user = "user root;" if os.geteuid() == 0 else ""
        values = {"folder": self._settings.parent, "address": self.address}
        self._settings.write_text(SETTINGS.format(servers=servers, user=user, **values))

    def reload(self, weights: dict[str, int]) -> None:
        self._write(weights)
        self.process.send_signal(signal.SIGHUP)
