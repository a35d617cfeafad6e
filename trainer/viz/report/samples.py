"""The samples that the report embeds, their t-SNE map, and its gallery."""

import base64
import io

import numpy as np
from PIL import Image
from scipy.special import softmax
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from hiergraph.pipeline.images.encoder import PICTURE_ARRAYS, unpack_picture
from hiergraph.pipeline.store.layout import Arrays, Record, Store
from hiergraph.trainer.runs.evaluation import Outcome

MOST_SAMPLES = 1500
THUMBNAIL_SIDE = 96
PREVIEW_POINTS = 1024
GALLERY_SIZE = 10


def previews(store: Store, split: str, places: np.ndarray) -> list[Record]:
    """The name, and a small image or cloud, of the samples at these ascending places."""
    names, preview = (PICTURE_ARRAYS, _image) if store.kind == "graphs" else (("pos",), _cloud)
    found, start = [], 0
    for part in store.parts(split):
        rows = places[(start <= places) & (places < start + part.samples)] - start
        if len(rows):
            arrays = store.read(part, [*names, "name"])
            found += [{"name": arrays["name"][row], **preview(arrays, row)} for row in rows]
        start += part.samples
    return found


def _image(arrays: Arrays, row: int) -> Record:
    image, encoded = Image.fromarray(unpack_picture(arrays, row)[0]), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(encoded, "WEBP", quality=90)
    return {"image": base64.b64encode(encoded.getvalue()).decode()}


def _cloud(arrays: Arrays, row: int) -> Record:
    points = np.rint(arrays["pos"][row, :PREVIEW_POINTS] * 127).astype(np.int8)
    return {"cloud": base64.b64encode(points.tobytes()).decode()}


def describe_predictions(outcome: Outcome) -> Record:
    """What the page's script needs to draw one run's map and gallery."""
    labels = outcome.labels[outcome.embedded]
    probabilities = softmax(outcome.logits[outcome.embedded].astype(float), axis=1)
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    return {
        "classes": outcome.classes,
        "places": _map(outcome.embeddings).round(4).tolist(),
        "labels": labels.tolist(),
        "predicted": predicted.tolist(),
        "confidence": confidence.round(3).tolist(),
        "right": _gallery(np.flatnonzero(predicted == labels), labels, confidence),
        "wrong": _gallery(np.flatnonzero(predicted != labels), labels, confidence),
    }


def _map(embeddings: np.ndarray) -> np.ndarray:
    """N x 2, from 0 to 1. Too few samples, or equal ones, are simply put in a line."""
    count = len(embeddings)
    if count < 4 or not np.ptp(embeddings, axis=0).any():
        return np.column_stack([(np.arange(count) + 0.5) / count, np.full(count, 0.5)])
    reduced = PCA(min(50, *embeddings.shape), random_state=0).fit_transform(embeddings)
    places = TSNE(perplexity=min(30, (count - 1) / 3), max_iter=600, random_state=0).fit_transform(
        reduced
    )
    return (places - places.min(0)).astype(float) / np.maximum(np.ptp(places, axis=0), 1e-9)


def _gallery(candidates: np.ndarray, labels: np.ndarray, confidence: np.ndarray) -> list[int]:
    """The most confident candidates, with the classes taking turns."""
    candidates = candidates[np.argsort(-confidence[candidates], kind="stable")]
    turns = [np.sum(labels[candidates[:at]] == labels[one]) for at, one in enumerate(candidates)]
    return candidates[np.argsort(turns, kind="stable")[:GALLERY_SIZE]].tolist()
