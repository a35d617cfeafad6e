import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from skimage import data, segmentation

from hiergraph.pipeline.images.graph import image_to_graph
from hiergraph.pipeline.images.segmenters import slic
from hiergraph.pipeline.images.stages import SEGMENTERS
from tests.generated import picture
from tests.pipeline.images.strategies import images, patterned_images

BUILT_IN = ["slic", "felzenszwalb", "quickshift", "watershed"]


def photograph(side):
    return np.ascontiguousarray(data.astronaut()[: 448 : 448 // side, : 448 : 448 // side])


@settings(max_examples=300)
@given(images(70) | patterned_images(), st.integers(1, 30) | st.integers(1, 2000))
@example(photograph(224), 200)
@example(photograph(224), 3)
@example(picture(0, shape=(3, 400)), 20)
@example(picture(0, shape=(400, 1)), 20)
def test_slic_zero_gives_scikit_images_labels(image, segments):
    expected = segmentation.slic(image, segments, slic_zero=True) - 1
    np.testing.assert_array_equal(slic(image, segments), expected)


@settings(max_examples=100)
@given(
    images(48) | patterned_images(),
    st.integers(1, 80),
    st.fixed_dictionaries(
        {
            "compactness": st.sampled_from([0.01, 1.0, 30.0, 5000.0]),
            "max_num_iter": st.integers(1, 12),
            "sigma": st.sampled_from([0.0, 0.7]),
            "slic_zero": st.booleans(),
        }
    ),
)
def test_slics_arguments_are_scikit_images(image, segments, options):
    expected = segmentation.slic(image, segments, **options) - 1
    np.testing.assert_array_equal(slic(image, segments, **options), expected)


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize(("side", "segments"), [(32, 20), (32, 75), (224, 20), (224, 200)])
def test_the_count_is_near_the_one_asked_for(name, side, segments):
    tree = image_to_graph(photograph(side), segments, "basic", name)
    assert 0.7 * segments <= tree.leaves <= 1.4 * segments


@pytest.mark.parametrize("name", BUILT_IN)
@given(images(40) | patterned_images(), st.sampled_from([1, 2, 20, 2000]))
def test_labels_run_from_zero_with_no_gaps(name, image, segments):
    labels = SEGMENTERS[name].target(image, segments)
    assert (labels.dtype, labels.shape) == (np.int32, image.shape[:2])
    assert labels.flags.c_contiguous
    assert np.bincount(labels.ravel()).all()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("felzenszwalb", {"scale": 50.0, "sigma": 0.8, "min_size": 9}),
        ("quickshift", {"ratio": 0.5, "kernel_size": 2.0, "max_dist": 6.0, "sigma": 0.0}),
    ],
)
def test_given_sizes_are_used_as_they_are(name, options):
    image = photograph(32)
    image[0, :2] = [[0], [255]]  # so that stretching changes nothing
    parameters = {f"segmenter.{key}": str(value) for key, value in options.items()}
    tree = image_to_graph(image, 20, "basic", name, parameters=parameters)
    np.testing.assert_array_equal(tree.superpixels, getattr(segmentation, name)(image, **options))


def test_a_watershed_follows_edges_until_it_is_made_compact():
    image = np.zeros((32, 32, 3), np.uint8)
    image[:, 11:] = 255

    def width_of_first(compactness):
        parameters = {"segmenter.compactness": compactness}
        tree = image_to_graph(image, 4, "basic", "watershed", parameters=parameters)
        return (tree.superpixels[8] == tree.superpixels[8, 0]).sum()

    assert width_of_first(0) == 11
    assert width_of_first(10_000) in (16, 17)
