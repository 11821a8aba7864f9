"""A small run of the differential test against real nginx."""

import sys

from harness.processes import REPO, run
from harness.proxy import binary


def test_no_call_fails_through_the_proxy_that_works_directly():
    script = (sys.executable, "-B", REPO / "scripts/differential.py", 10_000)
    printed = run(*script, env={"MCPBLAME_BIN": str(binary())}).stdout
    assert printed.count("ok  ") == 11, printed
