"""Small data sets that a model can learn, in the layouts that users have."""

import pickle

import numpy as np
import trimesh
from PIL import Image

COLOURS = {"blue": (40, 60, 220), "green": (40, 200, 60), "red": (220, 50, 40)}
SOLIDS = {
    "ball": lambda: trimesh.creation.icosphere(1),
    "box": lambda: trimesh.creation.box([1, 1, 0.1]),
    "cone": lambda: trimesh.creation.cone(0.3, 2, sections=8),
}


def picture(seed, colour=(200, 80, 40), shape=(32, 32)):
    """A coloured block on smooth noise."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(60, 160, (4, 4, 3), np.uint8))
    image = np.array(coarse.resize(shape[::-1], Image.Resampling.BICUBIC))
    top, left = (random.integers(side // 2 + 1) for side in shape)
    image[top : top + shape[0] // 2, left : left + shape[1] // 2] = colour
    return image


def labelled_pictures(count, seed=0, shape=(32, 32)):
    labels = np.arange(count) % len(COLOURS)
    colours = list(COLOURS.values())
    return np.array([picture([seed, i], colours[y], shape) for i, y in enumerate(labels)]), labels


def write_pictures(folder, each, seed=0):
    for number, (image, label) in enumerate(zip(*labelled_pictures(3 * each, seed), strict=True)):
        path = folder / list(COLOURS)[label] / f"{number:03d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return folder


def write_cifar(folder, version, each=4, hundred=False, protocol=2):
    """Returns the training images, then the test images."""
    folder.mkdir(parents=True)
    names = (
        ["train", "test"] if hundred else [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    )
    prefix, written = "fine_" * hundred, []
    for seed, name in enumerate(names):
        images, labels = labelled_pictures(each, seed)
        planes = images.transpose(0, 3, 1, 2).reshape(each, -1)
        written.append(images)
        if version == "binary":
            records = np.column_stack([*[labels * 0] * hundred, labels, planes]).astype(np.uint8)
            (folder / f"{name}.bin").write_bytes(records.tobytes())
        else:
            batch = {"data": planes, f"{prefix}labels": labels.tolist()}
            (folder / name).write_bytes(pickle.dumps(batch, protocol))
    if version == "binary":
        listing = "fine_label_names.txt" if hundred else "batches.meta.txt"
        (folder / listing).write_text("\n".join(COLOURS) + "\n\n")
    else:
        meta = pickle.dumps({f"{prefix}label_names": list(COLOURS)}, protocol)
        (folder / ("meta" if hundred else "batches.meta")).write_bytes(meta)
    return np.concatenate(written[:-1]), written[-1]


def solid(name, seed):
    mesh = SOLIDS[name]()
    return mesh.apply_scale(np.random.default_rng(seed).uniform(0.8, 1.2, 3))


def write_modelnet(folder, train=12, test=4):
    for name in SOLIDS:
        for number in range(train + test):
            path = (
                folder / name / ("train" if number < train else "test") / f"{name}_{number:04d}.off"
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            solid(name, number).export(path)
    return folder
