"""A real Prometheus with the shipped rules, whose alerts wait seconds in place of minutes."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

from harness.loopback import get, loopback_address
from harness.processes import REPO, Background, wait_for

RULES = REPO / "config/prometheus/alerts.yaml"


class Prometheus(Background):
    def __init__(self, folder: Path, targets: list[str], token: str = "none"):
        self._address = f"{loopback_address()}:9090"
        (folder / "rules.yaml").write_text(re.sub(r"for: (\d+)m", r"for: \1s", RULES.read_text()))
        job = {"job_name": "mcp", "static_configs": [{"targets": targets}]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [job | {"authorization": {"credentials": token}}],
        }
        (folder / "prometheus.json").write_text(json.dumps(settings))
        flags = [f"--config.file={folder}/prometheus.json", f"--storage.tsdb.path={folder}/data"]
        super().__init__("prometheus", *flags, f"--web.listen-address={self._address}")
        wait_for(lambda: get(f"http://{self._address}/-/ready"), "Prometheus")

    def ask(self, path: str, **query: str):
        return json.loads(get(f"http://{self._address}/api/v1/{path}?{urlencode(query)}"))["data"]

    def series(self, query: str) -> list[dict]:
        return [it["metric"] for it in self.ask("query", query=query)["result"]]
