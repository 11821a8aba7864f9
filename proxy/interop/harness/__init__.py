"""What the tests share: processes, peers, the proxy, and its records."""
