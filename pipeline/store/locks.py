"""One writer for each output. A writer that has died never keeps the next one out."""

import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import psutil
from fsspec import AbstractFileSystem

from hiergraph.pipeline.errors import HiergraphError

HEARTBEAT_SECONDS = 2.0
MISSED_HEARTBEATS = 5


def _in_use(output: object) -> HiergraphError:
    return HiergraphError(
        f"{output} is in use by another hiergraph process. Wait for it, or choose another --out."
    )


@contextmanager
def file_lock(path: Path, output: object) -> Iterator[None]:
    """The operating system's lock, which ends with its process."""
    lock = filelock.FileLock(path)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise _in_use(output) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def lease(files: AbstractFileSystem, path: str, output: object) -> Iterator[None]:
    """Object stores have no locks, so the holder shows that it lives by rewriting a record."""
    me = psutil.Process()
    holder = {"host": socket.gethostname(), "pid": me.pid, "born": me.create_time()}

    def write(mode: str) -> None:
        files.pipe_file(path, json.dumps({**holder, "beat": time.time()}).encode(), mode=mode)

    def beat() -> None:
        while not released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                write("overwrite")

    if record := _read(files, path):
        if _is_alive(record, files, path):
            raise _in_use(output)
        files.rm_file(path)
    try:
        write("create")
    except FileExistsError:
        raise _in_use(output) from None
    released = threading.Event()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        released.set()
        heart.join()
        files.rm_file(path)


def _read(files: AbstractFileSystem, path: str) -> dict[str, Any] | None:
    try:
        return json.loads(files.cat_file(path))
    except FileNotFoundError:
        return None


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
