"""Real Dask processes and a real S3 server, all on loopback."""

import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import fsspec
import pytest
from distributed import Client
from torch.utils.data import DataLoader

from hiergraph.pipeline import (
    GraphSettings,
    HiergraphError,
    JobOptions,
    PointSettings,
    build_graphs,
    build_points,
    plugins,
)
from hiergraph.pipeline.images.stored import expand
from hiergraph.pipeline.job import workers
from hiergraph.pipeline.store import locks
from hiergraph.pipeline.store.location import Location
from hiergraph.trainer import ShardLoader
from tests.support import IN_PROCESS, free_port, is_listening, running, wait_until

pytestmark = pytest.mark.usefixtures("small_parts")
BIN = Path(sys.executable).parent
SETTINGS = GraphSettings(views=2)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    address, folder = f"tcp://127.0.0.1:{free_port()}", tmp_path_factory.mktemp("cluster")
    local = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host")
    with ExitStack() as stack:
        stack.enter_context(running(BIN / "dask", "scheduler", *local, address, cwd=folder))
        for _ in range(2):
            worker = (BIN / "dask", "worker", address, "--nthreads", 1, *local, "127.0.0.1")
            stack.enter_context(running(*worker, cwd=folder))
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, JobOptions(scheduler=address)


def test_a_cluster_gives_the_same_digest_without_torch(cluster, cloud_store, meshes, tmp_path):
    client, options = cluster
    store = build_points(meshes, tmp_path, PointSettings(256), options, "official")
    assert store.digest == cloud_store.digest
    loaded = client.run(lambda: {"torch", "hiergraph.pipeline.job.parts"} & set(sys.modules))
    assert list(loaded.values()) == [{"hiergraph.pipeline.job.parts"}] * 2


PLUGIN = """
import os
import numpy as np
from hiergraph.pipeline.images.stages import register_features

@register_features("worker_id", columns=["worker_id"])
def worker_id(image, tree):
    return np.full((len(tree.parent), 1), os.getpid())
"""


@pytest.mark.parametrize("where", ["local", "remote"])
def test_a_plug_in_reaches_the_workers(cluster, pictures, tmp_path, monkeypatch, where):
    name = f"{where}_worker_id"
    (tmp_path / f"{name}.py").write_text(PLUGIN.replace("worker_id", name))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    plugins.load(str(tmp_path / f"{name}.py"))
    (tmp_path / f"{name}.py").unlink()
    options = cluster[1] if where == "remote" else JobOptions(workers=1)
    settings, environment = GraphSettings(features=name, views=1), dict(os.environ)
    store = build_graphs(pictures, tmp_path / "store", settings, replace(options, limit=9))
    assert os.environ == environment
    part = store.parts("test")[0]
    x = expand(store.read(part, part.digests), store.manifest)["x"]
    (maker,) = set(x[:, 0].tolist())
    assert maker != os.getpid()
    assert (maker in cluster[0].run(os.getpid).values()) == (where == "remote")


def test_a_worker_killed_mid_job(cluster, graph_store, pictures, tmp_path):
    client, options = cluster
    victim = min(client.run(os.getpid).values())
    with ThreadPoolExecutor() as pool:
        build = pool.submit(build_graphs, pictures, tmp_path, SETTINGS, options)
        wait_until(lambda: list(tmp_path.glob("train/*")) or build.done())
        os.kill(victim, 9)
        assert (build.result().digest, build.result().damaged_parts()) == (graph_store.digest, [])
    wait_until(lambda: len(client.nthreads()) == 2)  # its nanny starts another


def test_unfit_workers_are_reported_first(cluster, pictures, tmp_path, monkeypatch):
    with pytest.raises(HiergraphError, match=r"tcp://127.*cannot see the store"):
        build_graphs(pictures, "memory://only-here", SETTINGS, cluster[1])
    monkeypatch.setattr(workers, "versions", lambda: {"hiergraph": "99"})
    with pytest.raises(HiergraphError, match=r"tcp://127.*ours is 99"):
        build_graphs(pictures, tmp_path, SETTINGS, cluster[1])
    assert not (tmp_path / "train").exists()


def test_no_scheduler(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with pytest.raises(HiergraphError, match="No Dask scheduler answers"):
        build_graphs(
            pictures, tmp_path, options=JobOptions(scheduler=f"tcp://127.0.0.1:{free_port()}")
        )


@pytest.fixture(scope="module")
def bucket():
    port = free_port()
    with (
        running(BIN / "moto_server", "-H", "127.0.0.1", "-p", port),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        wait_until(lambda: is_listening(port))
        fsspec.filesystem("s3").mkdir("bucket")
        yield "s3://bucket"


def test_s3_is_like_a_folder(bucket, pictures, tmp_path, cli):
    url, options = f"{bucket}/graphs.zarr", replace(IN_PROCESS, limit=12)
    local = build_graphs(pictures, tmp_path / "local", options=options)
    assert build_graphs(pictures, url, options=options).manifest == local.manifest

    fsspec.filesystem("s3").rm(f"{url}/train/00000/x32/c/0/0")
    assert "train/00000" in cli("inspect", url, "--verify", fails=True)
    assert build_graphs(pictures, url, options=options).damaged_parts() == []

    forked = DataLoader(
        ShardLoader(url, batch_size=2),
        None,
        num_workers=2,
        timeout=60,
        multiprocessing_context="fork",
    )
    assert sum(len(batch) for batch in forked) == local.splits["train"]
    assert "does not exist" in cli("inspect", f"{bucket}/typo", fails=True)


def test_only_our_own_objects_are_deleted(bucket, pictures):
    files, url = fsspec.filesystem("s3"), f"{bucket}/s[1]"
    files.pipe_file(f"{url}/", b"")  # an empty folder, as a console makes it
    build_graphs(pictures, url, GraphSettings(views=1), replace(IN_PROCESS, limit=9))
    theirs = [f"{bucket}/s1/train/00000/y/c/0", f"{url}/train/00000/notes.txt"]
    for path in theirs:
        files.pipe_file(path, b"mine")
    options = replace(IN_PROCESS, limit=12, overwrite=True)
    assert build_graphs(pictures, url, GraphSettings(views=1), options).damaged_parts() == []
    assert [files.cat_file(path) for path in theirs] == [b"mine"] * 2
    assert Location(f"{url}/train/00000").find() == ["notes.txt"]


def test_a_lease_is_held_only_by_the_living(bucket, monkeypatch):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.1)
    lock, files = Location(f"{bucket}/lock"), fsspec.filesystem("s3")

    def write(**holder):
        files.pipe_file(
            lock.address, json.dumps({**record, **holder, "beat": time.time()}).encode()
        )

    with lock.lock("it"):
        record = json.loads(files.cat_file(lock.address))
        with pytest.raises(HiergraphError, match="in use"), lock.lock("it"):
            pass
    for dead in ({"born": 0}, {"host": "elsewhere"}):
        write(**dead)
        with lock.lock("it"):
            assert dead.items() - json.loads(files.cat_file(lock.address)).items()
    write(host="elsewhere")
    threading.Timer(0.25, write, kwargs={"host": "elsewhere"}).start()
    with pytest.raises(HiergraphError, match="in use"), lock.lock("it"):
        pass
