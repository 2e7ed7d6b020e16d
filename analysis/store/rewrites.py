"""Tables that gain rows faster than a bucket lets them be replaced."""

import time

import pyarrow as pa

from analysis.store.lock import Writer

# Cloud Storage allows one write a second to an object, and whoever writes faster has to wait.
REWRITE_SECONDS = 2.0


class Rewrites:
    """Holds each table's latest content back until it is worth a write, or its block ends."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._held: dict[str, pa.Table] = {}
        self._stored_at = time.monotonic()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.store()

    def put(self, name: str, table: pa.Table) -> None:
        self._held[name] = table

    def store_if_due(self) -> None:
        """On a file system it always is."""
        if self._writer.store.is_local or time.monotonic() - self._stored_at >= REWRITE_SECONDS:
            self.store()

    def store(self) -> None:
        """In the order in which they were first put."""
        for name, table in list(self._held.items()):
            self._writer.write_table(name, table)
            del self._held[name]
            self._stored_at = time.monotonic()
