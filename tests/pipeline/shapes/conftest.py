import pytest

from hiergraph.pipeline import PointSettings
from hiergraph.pipeline.shapes.encoder import PointEncoder


@pytest.fixture
def save(tmp_path):
    def write(content, name):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def cloud_of(save):
    def encode(content, name, features=""):
        return PointEncoder(PointSettings(64, features)).encode(save(content, name))

    return encode
