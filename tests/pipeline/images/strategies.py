"""Images, labels and trees in which ties, repeats and odd shapes are common."""

import numpy as np
from hypothesis import strategies as st

from hiergraph.pipeline.images.tree import RegionTree
from tests.generated import picture


@st.composite
def images(draw, largest=28):
    """Smooth or noisy, with few grey levels or many."""
    seed, shape = draw(st.integers(0, 999)), draw(st.tuples(*[st.integers(1, largest)] * 2))
    noise = np.random.default_rng(seed).integers(
        draw(st.sampled_from([1, 8, 36])), size=(*shape, 3)
    )
    step = draw(st.sampled_from([1, 32]))
    return ((picture(seed, shape=shape) + noise) // step * step).astype(np.uint8)


@st.composite
def patterned_images(draw, largest=48):
    """Flat, striped or chequered, in which many distances are exactly equal."""
    y, x = np.indices(draw(st.tuples(*[st.integers(1, largest)] * 2)))
    down, across = draw(st.tuples(*[st.sampled_from([1, 2, 5, 99])] * 2))
    colours = np.random.default_rng(draw(st.integers(0, 999))).integers(256, size=(2, 3))
    return colours.astype(np.uint8)[(y // down + x // across) % 2]


def random_labels(random, shape, count):
    """Scattered blocks, so that a superpixel has several pieces, and holes."""
    side = random.integers(1, 6)
    blocks = random.integers(count, size=shape)
    labels = blocks[np.ix_(*(np.arange(length) // side for length in shape))]
    return np.unique(labels, return_inverse=True)[1].reshape(shape).astype(np.int32)


def random_tree(random, superpixels):
    """Each node has one to four children, which need not touch."""
    parent = list(range(superpixels.max() + 1))
    roots = list(parent)
    while len(roots) > 1:
        random.shuffle(roots)
        children = random.integers(1, 5)
        for child in roots[:children]:
            parent[child] = len(parent)
        roots = [*roots[children:], len(parent)]
        parent.append(len(parent))
    x = np.empty((len(parent), 0), np.float32)
    return RegionTree(x, np.array(parent, np.int32), superpixels, random.random(len(parent)))
