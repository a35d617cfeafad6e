"""Inputs that nothing was tuned on: crops of scikit-image's photographs, and bumpy solids."""

import numpy as np
from PIL import Image
from skimage import data
from trimesh import creation


def write_photos(folder, count, side):
    random, files = np.random.default_rng(0), []
    for photo in (data.astronaut, data.chelsea, data.coffee, data.rocket):
        image = photo()
        (folder / photo.__name__).mkdir(parents=True)
        for number in range(count // 4):
            top, left = random.integers(np.array(image.shape[:2]) - side)
            files.append(folder / photo.__name__ / f"{number}.jpg")
            Image.fromarray(image[top : top + side, left : left + side]).save(files[-1], quality=90)
    return files


def write_meshes(folder, count):
    random = np.random.default_rng(0)
    for name, solid in (("ball", creation.icosphere(3)), ("ring", creation.torus(1, 0.3))):
        (folder / name).mkdir(parents=True)
        for number in range(count // 2):
            mesh = solid.copy()
            mesh.vertices += random.normal(0, 0.02, mesh.vertices.shape)
            mesh.export(folder / name / f"{number}.off")
