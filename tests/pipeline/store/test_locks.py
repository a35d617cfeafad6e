import json
import time

import pytest
from fsspec.implementations.local import LocalFileSystem

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.store import locks

SUCCESSOR = {"host": "elsewhere", "pid": 1, "born": 0, "token": "theirs", "beat": 0}


@pytest.fixture
def record(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.01)
    return tmp_path / "lock"


def lease(record):
    return locks.lease(LocalFileSystem(), str(record), "the store")


def test_a_lease_beats_and_is_given_back(record):
    with lease(record) as confirm:
        first = record.stat().st_mtime_ns
        while record.stat().st_mtime_ns == first:
            confirm()
    assert not record.exists()


@pytest.mark.parametrize("confirms", [True, False])
def test_a_holder_that_was_replaced_stops_and_leaves_its_successors_lock(record, confirms):
    steps = []

    def work():
        with lease(record) as confirm:
            with confirm.__self__.turn:  # the stall
                record.write_text(json.dumps(SUCCESSOR))
            time.sleep(0.1)
            if confirms:
                confirm()
            steps.append("went on")

    with pytest.raises(HiergraphError, match="took over the store"):
        work()
    assert json.loads(record.read_text()) == SUCCESSOR
    assert bool(steps) != confirms


def test_a_holder_does_not_come_back_after_its_successor_has_finished(record, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 60)
    with pytest.raises(HiergraphError, match="took over"), lease(record):
        record.unlink()
    assert not record.exists()


def test_a_cut_record_keeps_nobody_out(record):
    record.write_text('{"host": "els')
    with lease(record) as confirm:
        confirm()
    assert not record.exists()
