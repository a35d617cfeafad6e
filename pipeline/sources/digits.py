"""The handwritten digits that come with scikit-learn (Alpaydin and Kaynak, 1998), for the demo."""

from pathlib import Path

import numpy as np
from PIL import Image

from hiergraph.pipeline.store.scratch import noting


def write_digits(folder: Path) -> Path:
    """Save them as arrays, enlarged from 8 x 8 so that there is room for superpixels."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    small = np.rint(images.reshape(-1, 8, 8) / 16 * 255).astype(np.uint8)
    large = [Image.fromarray(image).resize((32, 32), Image.Resampling.BICUBIC) for image in small]
    with noting(folder) as note:
        np.save(note("images.npy"), [np.asarray(image) for image in large])
        np.save(note("labels.npy"), labels)
    return folder
