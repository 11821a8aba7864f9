"""Addresses and servers on loopback, a GET that ignores any HTTP proxy, and a counting relay."""

import secrets
import select
import socket
import socketserver
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


def loopback_address() -> str:
    """One of sixteen million, so that every pod can have the manifests' own ports."""
    return "127." + ".".join(str(1 + secrets.randbelow(254)) for _ in range(3))


def get(url: str, **headers: str) -> bytes | None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, headers=headers), timeout=30).read()
    except OSError:
        return None


@contextmanager
def serving(server: socketserver.TCPServer) -> Iterator[str]:
    """Runs it on a thread until the block ends, and gives its URL."""
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@contextmanager
def counting_relay(url: str, mark: bytes, before_first=None) -> Iterator[tuple[str, list]]:
    """Gives its own URL, and a list that gains an item for each request that has the mark.

    Those requests wait until `before_first` has run.
    """
    marked, place, lock = [], urlsplit(url), threading.Lock()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((place.hostname, place.port)) as far, suppress(OSError):
                other = {self.request: far, far: self.request}
                while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
                    if near is self.request and mark in data:
                        with lock:
                            if before_first and not marked:
                                before_first()
                            marked.extend([mark] * data.count(mark))
                    other[near].sendall(data)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.daemon_threads = True
    with serving(server) as own_url:
        yield own_url, marked
