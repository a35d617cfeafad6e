import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from hiergraph.pipeline import HiergraphError
from hiergraph.pipeline.errors import reading
from tests.generated import COLOURS, write_cifar


def pack(folder):
    return Path(shutil.make_archive(f"{folder}-packed", "gztar", folder.parent, folder.name))


@pytest.mark.parametrize("hundred", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("version", "protocol"), [("binary", 0), ("python", 2), ("python", 4), ("python", 5)]
)
def test_cifar_versions(tmp_path, opened, version, protocol, packed, hundred):
    train, test = write_cifar(tmp_path / "cifar", version, 4, hundred, protocol)
    samples = opened(pack(tmp_path / "cifar") if packed else tmp_path / "cifar")
    np.testing.assert_array_equal(list(samples.contents()), [*train, *test])
    assert samples.classes == list(COLOURS)
    assert samples.table["label"][:4].tolist() == [0, 1, 2, 0]
    assert samples.names()[-1] == ("test[3]" if hundred else "test_batch[3]")


def test_python_2_archive(shared_data, opened):
    samples = opened(shared_data / "samples" / "cifar-10-python-120.tar.gz")
    assert np.bincount(samples.table["split"]).tolist() == [90, 10, 20]
    assert samples.classes[:2] == ["airplane", "automobile"]


def test_a_pickle_runs_no_code(tmp_path, opened):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_cifar(tmp_path / "cifar", "python")
    (tmp_path / "cifar" / "data_batch_2").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(HiergraphError, match=r"data_batch_2.*only NumPy"):
        opened(tmp_path / "cifar")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content", [b"\x80\x02}r\xff\xff\xff\x7f.", b"\x80\x05\x96\0\0\0\0\x40\0\0\0."]
)
def test_a_pickle_cannot_claim_more_memory_than_it_holds(tmp_path, opened, content):
    write_cifar(tmp_path / "cifar", "python")
    (tmp_path / "cifar" / "batches.meta").write_bytes(content)
    with pytest.raises(HiergraphError, match=r"batches.meta: (it is a damaged|expected \d+ bytes)"):
        opened(tmp_path / "cifar")


def test_an_error_with_no_words_is_named():
    with pytest.raises(HiergraphError, match=r"^Cannot read f: MemoryError$"), reading("f"):
        raise MemoryError


@pytest.mark.parametrize(
    ("version", "name"), [("binary", "test_batch.bin"), ("python", "test_batch")]
)
def test_cut_or_missing_batch(tmp_path, opened, version, name):
    write_cifar(tmp_path / "cifar", version)
    os.truncate(tmp_path / "cifar" / name, 5000)
    with pytest.raises(HiergraphError, match=f"Cannot read .*{name}"):
        opened(tmp_path / "cifar")
    (tmp_path / "cifar" / name).unlink()
    with pytest.raises(HiergraphError, match=f"lacks {name}"):
        opened(tmp_path / "cifar")


def test_pickles_are_read_once(tmp_path, opened):
    train, _ = write_cifar(tmp_path / "cifar", "python")
    samples = opened(tmp_path / "cifar")
    shutil.rmtree(tmp_path / "cifar")
    np.testing.assert_array_equal(list(samples.take([9, 2]).contents()), train[[9, 2]])
