from itertools import count

import pytest

from hiergraph.pipeline.sources import open_images


@pytest.fixture
def opened(tmp_path):
    numbers = count()

    def open_source(source, limit=None, **options):
        return open_images(source, tmp_path / f"scratch-{next(numbers)}", limit, **options)

    return open_source
