"""The HTML page of `diagnose`, in Chromium."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import Page, sync_playwright

from harness.processes import run
from harness.proxy import binary
from harness.queries import FINDINGS

HOSTILE = "\"'><img src=x onerror=document.title=1><script>document.title=1</script></style>`"


@contextmanager
def opened(logs: Path, **options) -> Iterator[Page]:
    """Offline. The page must ask for nothing and complain of nothing."""
    file = logs.parent / "incident.html"
    run(binary(), "diagnose", logs, "-o", file, status=[FINDINGS])
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, heard = browser.new_page(offline=True, **options), []
        page.on("request", lambda request: heard.append(request.url))
        page.on("console", lambda message: heard.append(message.text))
        page.goto(file.as_uri())
        yield page
        browser.close()
    assert heard == [file.as_uri()]


def luminance(page: Page, selector: str, style: str) -> float:
    colour = page.locator(selector).first.evaluate(f"it => getComputedStyle(it).{style}")
    parts = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
    linear = [((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 380)])
def test_the_page_shows_the_incident(logs, scheme, width):
    run(binary(), "demo", "--log-dir", logs)
    with opened(logs, color_scheme=scheme, viewport={"width": width, "height": 800}) as page:
        assert page.title().startswith("crm: fleet")
        assert "4.2.0, which runs beside 4.1.6" in page.locator(".summary").first.inner_text()
        assert "include_archived is gone" in page.locator(".diff").inner_text()

        names = page.locator(".over-time .name").all_inner_texts()
        assert names == ["4.2.0\n54 of 54 failed", "4.1.6\n0 of 213 failed"]
        tallest = "bars => Math.max(...bars.map(bar => bar.getBoundingClientRect().height))"
        lanes = page.locator(".over-time .bars").all()
        assert [lane.locator(".failed").evaluate_all(tallest) > 0 for lane in lanes] == [
            True,
            False,
        ]
        assert page.locator(".minutes .bars > div").count() == 60

        splits = page.locator(".split")
        assert {"server_version", "tenant", "argument"} <= set(
            splits.locator("h3").all_inner_texts()
        )
        first, second = (splits.nth(index).bounding_box() for index in (0, 1))
        assert (first["y"] == second["y"]) == (width > 1000)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

        paper = luminance(page, "body", "backgroundColor")
        assert (paper > 0.5) == (scheme == "light")
        for text in ("body", ".legend"):
            darker, lighter = sorted([paper, luminance(page, text, "color")])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_a_servers_text_is_only_text(logs):
    def row(number: int) -> dict:
        texts = dict.fromkeys(("server_version", "contract_hash"), f"{HOSTILE}{number % 2}")
        tool = {"name": HOSTILE, "description": texts["server_version"], "inputSchema": {}}
        return texts | {
            "event": "mcp_call" if number > 1 else "mcp_contract",
            "contract": json.dumps({"tools": [tool]}),
            "ts": f"2026-03-02T12:{number:02}:00Z",
            "session_id": str(number),
            "failed": number % 2 == 1,
            "tenant": f"{HOSTILE}{number % 3}",
            **dict.fromkeys(("server", "tool", "error_message"), HOSTILE),
        }

    logs.mkdir(exist_ok=True)
    (logs / "log.jsonl").write_text("".join(json.dumps(row(n)) + "\n" for n in range(60)))
    with opened(logs) as page:
        assert page.locator("img, script, [onerror]").count() == 0
        assert page.title().startswith(HOSTILE)
        for part in ("h1", ".over-time", ".diff", ".split", ".finding"):
            assert HOSTILE.rstrip("`") in page.locator(part).first.inner_text(), part
