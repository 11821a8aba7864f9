"""Real releases that broke their callers."""

from pathlib import Path

from harness.processes import INTEROP
from harness.servers import stdio_target

FILESYSTEM = "node_modules/@modelcontextprotocol/server-filesystem"
RELEASES = {
    "everything 2025.12.18": "older/node_modules/everything-old",
    "everything 2026.1.14": "older/node_modules/everything-new",
    "filesystem 2025.8.21": f"zod3/{FILESYSTEM}",
    "filesystem 2025.8.21, zod 4": f"zod4/{FILESYSTEM}",
    "filesystem 2025.11.25": "older/node_modules/filesystem-november",
    "filesystem 2025.12.18": "older/node_modules/filesystem-december",
}


def release(name: str, folder: Path) -> dict:
    script = INTEROP / "releases" / RELEASES[name] / "dist/index.js"
    return stdio_target("node", script, "stdio" if name.startswith("everything") else folder)
