"""Access to a results folder's files, on a file system or in object storage."""

import contextlib
import hashlib
import os
import re
import shlex
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from analysis.store.layout import (
    MANIFEST,
    METRICS,
    RUNS,
    TEMPORARY_SUFFIX,
    checkpoint_folder,
    runs_table,
)
from analysis.store.manifest import Manifest
from analysis.store.outages import Recheck
from search_spaces.addresses import refuse_keys, without_keys, without_options
from search_spaces.errors import InputError

if TYPE_CHECKING:
    from analysis.store.bucket import Bucket

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")

SWEEP_COMMAND = ("icl-sweep", "run")
_ABANDONED_SECONDS = 60


@dataclass(frozen=True)
class Store:
    """A results folder, on a file system or in object storage."""

    location: str  # an absolute path or a URI
    has_worked: bool = field(default=False, compare=False, repr=False)  # for another process

    @staticmethod
    def at(out: str | os.PathLike[str]) -> "Store":
        out = os.fspath(out)
        refuse_keys(out)
        scheme, separator, rest = out.partition("://")
        if not out:
            raise InputError("The results location is empty. Give a folder or a URI.")
        if not separator or scheme == "file":
            return Store(os.path.abspath(os.path.expanduser(rest or out)))
        if scheme not in ("gs", "s3") or not rest.strip("/"):
            raise InputError(f"{out}: give a folder, gs://BUCKET/PATH or s3://BUCKET/PATH.")
        return Store(out.rstrip("/"))

    def __reduce__(self) -> tuple[type["Store"], tuple[str, bool]]:
        """Each machine connects with its own credentials, and is as patient as this one."""
        files = self._files
        return Store, (self.location, isinstance(files, Folder) or files.patience.has_worked)

    @property
    def is_local(self) -> bool:
        return os.path.isabs(self.location)

    @cached_property
    def _files(self) -> "Folder | Bucket":
        if self.is_local:
            return Folder(self.location)
        from analysis.store.bucket import Bucket  # slow to import

        return Bucket(self.location, has_worked=self.has_worked)

    def describe(self, name: str) -> str:
        """Where `name` is, for messages."""
        return f"{without_options(self.location).rstrip('/')}/{name}"

    @property
    def carry_on_command(self) -> str:
        return from_command(self.location)

    @property
    def how_to_restore(self) -> str:
        return f"To restore it, run the sweep's command again, or: {self.carry_on_command}"

    def names(self, folder: str = "") -> list[str]:
        """The files and folders in `folder`, less hidden and temporary ones."""
        return sorted(name for name in self._files.names(folder) if not name.startswith("."))

    def names_from_root(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self.names(folder)]

    def sizes(self) -> dict[str, int]:
        """The bytes of every file, by its name from the root."""
        return self._files.sizes()

    def read(self, name: str) -> bytes | None:
        return self._files.read(name)

    def write(self, name: str, data: bytes, recheck: Recheck = None) -> None:
        """Replace a file so that a reader or a crash sees the old one or the new one, whole."""
        self._files.write(name, data, recheck)

    def swap(self, name: str, old: bytes | None, new: bytes) -> None:
        """Write only if the file still holds `old`. Of several rivals, one does."""
        self._files.swap(name, old, new)

    def delete(self, name: str, recheck: Recheck = None) -> None:
        """What is already gone counts as deleted."""
        self._files.delete(name, recheck)

    def path(self, name: str = "") -> str:
        """Where `name` is in a store that `is_local`."""
        return os.path.join(self.location, name).rstrip("/")

    def write_table(self, name: str, table: pa.Table, recheck: Recheck = None) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, write_page_checksum=True)
        self.write(name, buffer.getvalue().to_pybytes(), recheck)

    def read_table(self, name: str) -> pa.Table | None:
        data = self.read(name)
        if data is None:
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
            return file.read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise InputError(
                f"{self.describe(name)}: damaged ({error}). Delete it and run the sweep again."
            ) from None

    def read_manifest(self) -> Manifest | None:
        data = self.read(MANIFEST)
        return None if data is None else Manifest.from_bytes(data, self.describe(MANIFEST))

    def require_manifest(self) -> Manifest:
        manifest = self.read_manifest()
        if manifest is None:
            raise InputError(
                f"{self.location}: no {MANIFEST} here, so this is not a results folder. Give the "
                "folder that a sweep wrote to (its --out)."
            )
        return manifest

    def has_lost_runs(self) -> bool:
        """The table of runs is stored before any metrics are."""
        return bool(self.names(METRICS)) and RUNS not in self.names()

    def read_runs(self) -> pa.Table:
        rows = self.read_rows(RUNS)
        if not rows and self.has_lost_runs():
            raise InputError(f"{self.describe(RUNS)}: is missing. {self.how_to_restore}")
        return runs_table(
            row | {"error": row["error"] and without_keys(row["error"])} for row in rows
        )

    def read_rows(self, name: str) -> list[dict[str, Any]]:
        table = self.read_table(name)
        return table.to_pylist() if table else []

    def checkpoint_steps(self, run_id: str) -> list[int]:
        """The steps of a run's checkpoints, newest first."""
        names = self.names(checkpoint_folder(run_id))
        matches = (re.fullmatch(r"(\d{10})\.ckpt", name) for name in names)
        return sorted((int(match[1]) for match in matches if match), reverse=True)


def from_command(location: str, *options: str) -> str:
    """For messages: the command that runs a store's own sweep."""
    return shlex.join([*SWEEP_COMMAND, "--from", location, *options])


def concurrently(request: Callable[[_Item], _Answer], items: Iterable[_Item]) -> list[_Answer]:
    """`request` of each item, in threads, since one to object storage is mostly waiting."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(request, items))


class Folder:
    def __init__(self, location: str) -> None:
        self._root = Path(location)

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._root / folder)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def sizes(self) -> dict[str, int]:
        found = {}
        for folder, _, names in os.walk(self._root):
            for file in (Path(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):  # a running sweep deletes some
                    found[file.relative_to(self._root).as_posix()] = file.lstat().st_size
        return found

    def read(self, name: str) -> bytes | None:
        try:
            return (self._root / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def write(self, name: str, data: bytes, _: Recheck = None) -> None:
        target = self._root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
        try:
            with temporary.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)

    def swap(self, name: str, old: bytes | None, new: bytes) -> None:
        """Rivals for the same old content try to create the same file, which only one can."""
        claim = self._root / f".{hashlib.sha256(old or b'').hexdigest()}{TEMPORARY_SUFFIX}"
        with contextlib.suppress(FileNotFoundError):
            if time.time() - claim.stat().st_mtime > _ABANDONED_SECONDS:
                claim.unlink()
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            return
        try:
            if self.read(name) == old:
                self.write(name, new)
        finally:
            claim.unlink(missing_ok=True)

    def delete(self, name: str, _: Recheck) -> None:
        (self._root / name).unlink(missing_ok=True)
