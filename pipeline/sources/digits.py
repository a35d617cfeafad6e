"""The handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998), for the demo."""

from pathlib import Path

import numpy as np

from hiergraph.pipeline.images.pixels import resize, to_uint8


def write_digits(folder: Path) -> Path:
    """Save them as arrays, enlarged from 8 x 8 so that there is room for superpixels."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    folder.mkdir(parents=True, exist_ok=True)
    small = to_uint8(images.reshape(-1, 8, 8) / 16)
    np.save(folder / "images.npy", [resize(image, (32, 32)) for image in small])
    np.save(folder / "labels.npy", labels)
    return folder
