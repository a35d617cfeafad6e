"""python -m tests.fuzz shapes|cifar [libFuzzer's options] feeds a reader mutated files.

A reader may refuse a file with a `HiergraphError`. Anything else fails: a crash, a warning, ten
seconds on one file, running into the memory cap, or a kernel that reads out of bounds.
"""

import os
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import atheris
import numpy as np

MEMORY_CAP = 2 * 2**30
SHAPE_SEEDS = [
    ("b.off", b"COFF4 1 0\r\n# c\r\n0 0 0 9 9 9\n4 0 0\n2 1 0\n2 4e1 -.0\n4 0 1\n2 3 .5"),
    ("b.obj", b"v 0 0 0 1 1 1\nv 1 0 0\nvn 0 0 1\nv 0 1 0\nf -3/1/1 \\\n -2//1 3"),
    ("b.stl", bytes(80) + b"\1\0\0\0" + np.eye(4, 3, -1, "<f4").tobytes() + b"\0\0"),
    ("a.csv", b'Scan 7\ntag;X (m);y;z\n"a; b";1,5;2;3\nc;4;-5;6e1\nTotal;1;2;3\n'),
    ("a.xyz", b"2\n# scan\n1.5 2 3 0 0 1\n4 5 6 0 1 0\n"),
]


def shape_reader(folder):
    from hiergraph.pipeline import PointSettings
    from hiergraph.pipeline.shapes import cells, headers, obj, off, ply, polygons, stl, tables
    from hiergraph.pipeline.shapes.encoder import PointEncoder
    from tests.pipeline.shapes.writers import MIXED, WRITERS

    files = [(name, write(*MIXED)) for name, write in WRITERS.items()] + SHAPE_SEEDS
    encoder = PointEncoder(PointSettings(16))

    def read(content):
        """The first byte picks the format."""
        path = folder / files[sum(content[:1]) % len(files)][0]
        path.write_bytes(content[1:])
        shape = encoder.decode(path)
        encoder.content_key(shape)
        assert np.linalg.norm(encoder.encode(shape).pos, axis=1).max() <= 1.001

    seeds = [bytes([at]) + content for at, (_, content) in enumerate(files)]
    return read, seeds, (cells, headers, obj, off, ply, polygons, stl, tables)


def cifar_reader(folder):
    from hiergraph.pipeline.sources import cifar
    from tests.generated import write_cifar

    for name, version, protocol in (("a", "binary", 2), ("b", "python", 2), ("c", "python", 5)):
        write_cifar(folder / name, version, each=1, hundred=True, protocol=protocol)
    sound = [(path, path.read_bytes()) for path in sorted(folder.glob("*/*"))]

    def read(content):
        """The first byte picks the file that the rest replaces."""
        path, original = sound[sum(content[:1]) % len(sound)]
        path.write_bytes(content[1:])
        try:
            images = list(cifar.open_cifar(path.parent).contents())
            assert all(image.shape == (32, 32, 3) for image in images)
        finally:
            path.write_bytes(original)

    return read, [bytes([at]) + content for at, (_, content) in enumerate(sound)], (cifar,)


def main(folder):
    os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(folder / "kernels"))
    from hiergraph.pipeline import HiergraphError

    for name in ("files", "corpus"):
        (folder / name).mkdir()
    reader = {"shapes": shape_reader, "cifar": cifar_reader}[sys.argv[1]]
    read, seeds, modules = reader(folder / "files")
    for number, seed in enumerate(seeds):
        (folder / "corpus" / str(number)).write_bytes(seed)
        read(seed)  # compiles the kernels, which Numba cannot do once their helpers are traced
    for module in modules:
        for function in vars(module).values():
            if type(function) is type(main) and function.__module__ == module.__name__:
                atheris.instrument_func(function)

    def attempt(content):
        try:
            read(content)
        except HiergraphError as error:
            cause = error.__cause__
            if isinstance(cause, MemoryError | Warning) or str(cause) == "index is out of bounds":
                raise

    warnings.simplefilter("error")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    options = ["-timeout=10", "-max_total_time=600", *sys.argv[2:], str(folder / "corpus")]
    atheris.Setup([sys.argv[0], *options], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
