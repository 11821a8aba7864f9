"""Releases of a Python server, acme-crm, that uv installs with no network."""

import json
import os
import sys
import zipfile
from pathlib import Path

from harness.processes import REPO

OFFLINE = ("UV_OFFLINE=1", f"UV_PYTHON={os.path.realpath(sys.executable)}")
SERVER = """import json, sys
def main():
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            result = {"protocolVersion": "2025-06-18", "capabilities": {}}
            result["serverInfo"] = {"name": "crm", "version": "constant"}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
if __name__ == "__main__":
    main()
"""
ON_THE_SDK = """from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("crm", version="constant", log_level="CRITICAL")
@server.tool()
def find(name: str) -> str:
    if {is_broken}:
        raise ToolError(f"cannot open the index for {{name}}")
    return "one contact"
def main():
    server.run()
"""


def make_wheel(folder, version: str, server=SERVER, metadata=""):
    info = f"acme_crm-{version}.dist-info"
    files = {
        "acme/crm/__main__.py": server,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: acme-crm\nVersion: {version}\n"
        + metadata,
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[console_scripts]\nacme-crm = acme.crm.__main__:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(folder / f"acme_crm-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


class Index:
    """A folder of wheels, which uv uses under this home folder."""

    def __init__(self, home: Path):
        self.folder = home / "index"
        self.folder.mkdir()
        (home / ".config/uv").mkdir(parents=True)
        links = json.dumps([str(self.folder), str(REPO / "target/interop/wheels")])
        (home / ".config/uv/uv.toml").write_text(f"no-index = true\nfind-links = {links}\n")

    def publish(self, version: str, is_broken: bool) -> None:
        server = ON_THE_SDK.format(is_broken=is_broken)
        make_wheel(self.folder, version, server, "Requires-Dist: mcp>=2\n")
