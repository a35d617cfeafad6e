"""One writer for each output. A writer that has died never keeps the next one out."""

import json
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import psutil
from fsspec import AbstractFileSystem

from hiergraph.pipeline.errors import HiergraphError

HEARTBEAT_SECONDS = 2.0
MISSED_HEARTBEATS = 5

Confirm = Callable[[], None]
"""Raises `HiergraphError` if the lock is no longer ours."""


def _in_use(output: object) -> HiergraphError:
    return HiergraphError(
        f"{output} is in use by another hiergraph process. Wait for it, or choose another --out."
    )


@contextmanager
def file_lock(path: Path, output: object) -> Iterator[Confirm]:
    """The operating system's lock, which ends with its process and cannot be taken over."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(output) from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def lease(files: AbstractFileSystem, path: str, output: object) -> Iterator[Confirm]:
    """Object stores have no locks, so the holder shows that it lives by rewriting a record.

    A holder that stalls may be replaced. It must call what this yields before each step that
    would harm its successor.
    """
    held = _Lease(files, path, output)
    held.acquire()
    heart = threading.Thread(target=held.beat_until_released, daemon=True)
    heart.start()
    try:
        yield held.confirm
    finally:
        held.released.set()
        heart.join()
        with suppress(Exception):  # a record that is left behind keeps nobody out
            held.confirm()
            files.rm_file(path)
    if held.is_lost:
        held.confirm()


class _Lease:
    def __init__(self, files: AbstractFileSystem, path: str, output: object) -> None:
        self.files, self.path, self.output = files, path, output
        me = psutil.Process()
        self.holder = {"host": socket.gethostname(), "pid": me.pid, "born": me.create_time()}
        self.holder["token"] = uuid.uuid4().hex
        self.released, self.is_lost = threading.Event(), False
        self.turn = threading.RLock()  # so that we never read our own record half written

    def acquire(self) -> None:
        if record := _read(self.files, self.path):
            if _is_alive(record, self.files, self.path) or self._is_rewritten(record):
                raise _in_use(self.output)
            with suppress(FileNotFoundError):
                self.files.rm_file(self.path)
        try:
            self._write(mode="create")
        except FileExistsError:
            raise _in_use(self.output) from None

    def _is_rewritten(self, record: dict[str, Any]) -> bool:
        """Another process may have found the same holder dead, and been quicker."""
        return _read(self.files, self.path) not in (record, None)

    def confirm(self) -> None:
        with self.turn:
            record = _read(self.files, self.path) or {}
            self.is_lost |= not self.holder.items() <= record.items()
        if self.is_lost:
            raise HiergraphError(
                f"Another hiergraph process took over {self.output} while this one was stalled, "
                "so this one has stopped. Let the other finish."
            )

    def beat_until_released(self) -> None:
        while not self.released.wait(HEARTBEAT_SECONDS) and not self.is_lost:
            # Each backend has its own kinds of error, and the next beat may get through.
            with suppress(Exception), self.turn:
                unchanged = self._only_if_unchanged()
                self.confirm()
                self._write(mode="overwrite", **unchanged)

    def _only_if_unchanged(self) -> dict[str, str]:
        """S3 can refuse a write that was held up until after a takeover."""
        if "s3" not in self.files.protocol:
            return {}
        return {"IfMatch": self.files.info(self.path, refresh=True)["ETag"]}

    def _write(self, **options: str) -> None:
        record = {**self.holder, "beat": time.time()}
        self.files.pipe_file(self.path, json.dumps(record).encode(), **options)


def _read(files: AbstractFileSystem, path: str) -> dict[str, Any] | None:
    try:
        return json.loads(files.cat_file(path))
    except FileNotFoundError:
        return None
    except ValueError:  # cut off, where writes are not atomic
        return {"host": None}


def _is_alive(record: dict[str, Any], files: AbstractFileSystem, path: str) -> bool:
    if record["host"] == socket.gethostname():
        try:
            process = psutil.Process(record["pid"])
            return process.create_time() == record["born"] and process.status() != "zombie"
        except psutil.NoSuchProcess:
            return False
    for _ in range(MISSED_HEARTBEATS):
        time.sleep(HEARTBEAT_SECONDS)
        if _read(files, path) != record:
            return True
    return False
