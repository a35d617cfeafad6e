import numpy as np
import pytest
import zarr
from zarr.codecs import Crc32cCodec, ZstdCodec

from hiergraph.pipeline.store.shards import read_plain_shard


def write(folder, values, rows, compressor=None):
    rest, shard_rows = values.shape[1:], -(-len(values) // rows) * rows
    zarr.create_array(
        folder,
        data=values,
        chunks=(rows, *rest),
        shards=(shard_rows, *rest),
        compressors=compressor or Crc32cCodec(),
        config={"write_empty_chunks": True},
    )
    return str(folder)


@pytest.mark.parametrize(
    ("shape", "dtype", "rows"), [((7,), "i8", 7), ((11, 5), "f2", 3), ((9, 4, 3), "f4", 2)]
)
def test_it_reads_what_zarr_wrote(tmp_path, shape, dtype, rows):
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(
        read_plain_shard(write(tmp_path, values, rows)), values, strict=True
    )


def test_compressed_missing_cut_or_changed_shards_are_left_to_zarr(tmp_path):
    values = np.arange(5, dtype=np.int16)
    assert read_plain_shard(write(tmp_path / "zstd", values, 2, ZstdCodec())) is None
    folder, shard = write(tmp_path / "plain", values, 2), tmp_path / "plain" / "c" / "0"
    sound = shard.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            shard.write_bytes(damaged)
            assert read_plain_shard(folder) is None
    shard.unlink()
    assert read_plain_shard(folder) is None
