"""Addresses on loopback, and a GET that ignores any HTTP proxy."""

import secrets
import urllib.request


def loopback_address() -> str:
    """One of sixteen million, so that every pod can have the manifests' own ports."""
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


def get(url: str, **headers: str) -> bytes | None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, headers=headers), timeout=30).read()
    except OSError:
        return None
