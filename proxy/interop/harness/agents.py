"""Real Claude Code, Codex, Gemini CLI and opencode, on a scratch laptop with no network."""

import io
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

from harness.processes import INTEROP, NODE_MODULES, run
from harness.proxy import binary
from harness.servers import SERVERS

AGENTS = INTEROP / "agents"
MODULES = AGENTS / "node_modules"
ORIGIN = "http://127.0.0.1:18000"  # also in agents/sandbox.py
CLAUDE = MODULES / "@anthropic-ai/claude-code-linux-x64/claude"

COMMANDS = {
    "claude": (CLAUDE, "-p", "go", "--allowedTools", "mcp__notes", "mcp__slow"),
    "codex": (MODULES / ".bin/codex", "exec", "--skip-git-repo-check", "go"),
    "gemini": (MODULES / ".bin/gemini", "-m", "gemini-2.5-flash", "--yolo", "-p", "go"),
    "opencode": (MODULES / "opencode-linux-x64/bin/opencode", "run", "--title", "go", "go"),
}
VARIABLES = {
    "ANTHROPIC_BASE_URL": ORIGIN,
    "ANTHROPIC_API_KEY": "dummy",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "MCP_CONNECTION_NONBLOCKING": "0",
    "MCP_CONNECT_TIMEOUT_MS": "60000",
    "ENABLE_TOOL_SEARCH": "false",
    "CLAUDE_CODE_MCP_STARTUP_WAIT_MS": "60000",
    "MODEL_KEY": "dummy",
    "GOOGLE_GEMINI_BASE_URL": ORIGIN,
    "GEMINI_API_KEY": "dummy",
    "GEMINI_CLI_NO_RELAUNCH": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
}
CODEX = f"""model = "scripted"
model_provider = "scripted"
[analytics]
enabled = false
[model_providers.scripted]
name = "scripted"
base_url = "{ORIGIN}/v1"
wire_api = "responses"
env_key = "MODEL_KEY"
"""


def settings(client: str, servers: dict) -> tuple[str, str]:
    """A client's file and its text. A server is a command, or an entry as it stands."""
    entries = {
        name: it if isinstance(it, dict) else {"command": it[0], "args": it[1:]}
        for name, it in servers.items()
    }
    if client == "codex":
        extra = {"required": True, "default_tools_approval_mode": "approve"}
        tables = (
            f"[mcp_servers.{name}]\n"
            + "".join(f"{key} = {json.dumps(value)}\n" for key, value in (entry | extra).items())
            for name, entry in entries.items()
        )
        return ".codex/config.toml", CODEX + "".join(tables)
    if client == "opencode":
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"scripted": {}}}
        provider["options"] = {"baseURL": f"{ORIGIN}/v1", "apiKey": "dummy"}
        mcp = {name: {"type": "local", "command": it} for name, it in servers.items()}
        whole = {"provider": {"scripted": provider}, "model": "scripted/scripted", "mcp": mcp}
        return ".config/opencode/opencode.json", json.dumps(whole, indent=2)
    if client == "gemini":
        security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
        whole = {"security": security, "privacy": {"usageStatisticsEnabled": False}}
        return ".gemini/settings.json", json.dumps(whole | {"mcpServers": entries}, indent=2)
    return ".claude.json", json.dumps({"mcpServers": entries}, indent=2)


class Laptop:
    def __init__(self, folder: Path, client: str, servers: dict):
        self.client, self.home, self.registry = client, folder / "home", folder / "registry"
        self.project, self.requests = self.home / "project", folder / "requests"
        self.project.mkdir(parents=True)
        self.registry.mkdir()
        name, text = settings(client, servers)
        self.settings = self.write(name, text)
        self.write(".npmrc", f"registry={ORIGIN}\nupdate-notifier=false\naudit=false\n")
        launchers = (str(Path(shutil.which(it)).parent) for it in ("node", "uvx"))
        path = ":".join([*launchers, "/usr/bin", "/bin"])
        self.bare = ("env", "-i", f"HOME={self.home}", f"PATH={path}")

    def write(self, name: str, text: str) -> Path:
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def publish(self, version: str, fault="", deleting="", needs=None) -> None:
        """A release of notes-mcp, which is servers/notes.js. `needs` are its dependencies."""
        script = "".join(f"import '{name}';\n" for name in needs or {})
        script += f"import {{ serve }} from '{SERVERS / 'notes.js'}';\n"
        script += f"serve('{version}', '{fault}', '{deleting}');"
        manifest = {"bin": "index.mjs", "dependencies": needs or {}}
        self.publish_package("notes-mcp", version, f"#!/usr/bin/env node\n{script}", manifest)

    def publish_package(self, name: str, version: str, script: str, manifest=None) -> Path:
        manifest = {"name": name, "version": version, "main": "index.mjs"} | (manifest or {})
        with tarfile.open(path := self.registry / f"{name}-{version}.tgz", "w:gz") as tarball:
            for file, text in {"package.json": json.dumps(manifest), "index.mjs": script}.items():
                info = tarfile.TarInfo(f"package/{file}")
                info.size, info.mode = len(text), 0o755
                tarball.addfile(info, io.BytesIO(text.encode()))
        return path

    def install(self, package: str) -> None:
        """One of the suite's own packages, where npx finds it without a registry."""
        (modules := self.project / "node_modules/.bin").mkdir(parents=True)
        (modules.parent / package).symlink_to(NODE_MODULES / package)
        (modules / package).symlink_to((NODE_MODULES / ".bin" / package).resolve())

    def mcpblame(self, *args, status=(0,)) -> str:
        return run(*self.bare, binary(), *args, cwd=self.project, status=status).stdout

    def servers(self, status=(0,)) -> dict:
        answer = json.loads(self.mcpblame("status", "--format", "json", status=status))
        return {it["server"]: it for it in answer["servers"]}

    def sandboxed(self, *command, steps=(), beside=(), status=(0,)):
        plan = {"steps": list(steps), "beside": list(beside)}
        plan |= {"registry": str(self.registry), "requests": str(self.requests)}
        (path := self.home.parent / "plan.json").write_text(json.dumps(plan))
        self.requests.write_text("")
        namespace = ("unshare", "--net", *(["--map-root-user"] if os.geteuid() else []))
        variables = (f"{name}={value}" for name, value in VARIABLES.items())
        sandbox = (sys.executable, AGENTS / "sandbox.py", path)
        words = (*namespace, *self.bare, *variables, *sandbox, *command)
        return run(*words, cwd=self.project, status=status)

    def work(self, steps, beside=()) -> str:
        """One run of the client. Gives the last thing that it asked its model."""
        self.sandboxed(*COMMANDS[self.client], steps=steps, beside=beside)
        return max(self.requests.read_text().splitlines(), key=len)
