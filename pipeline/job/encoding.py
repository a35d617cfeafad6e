"""One pass over the samples: cut them into parts, and have each part written."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from hiergraph.pipeline.job.parts import Encoder, PartTask
from hiergraph.pipeline.job.workers import run_tasks
from hiergraph.pipeline.messages import progress_bar, say
from hiergraph.pipeline.settings import SPLITS
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.digests import digest_json
from hiergraph.pipeline.store.layout import Part, Record, part_path
from hiergraph.pipeline.store.writer import StoreWriter

# A task decodes each file once for this many views, and holds them all in memory.
VIEWS_AT_ONCE = 2


@dataclass
class Encoded:
    commits: list[tuple[Part, Record]]
    contents: np.ndarray
    """Each sample's content key."""
    is_stored: np.ndarray
    unreadable: dict[str, str]


def encode_parts(
    samples: Samples,
    writer: StoreWriter,
    encoder: Encoder,
    plan: Record,
    workers: int | None,
    scheduler: str | None,
    only: Collection[str] | None = None,
) -> Encoded:
    """Write every part that the store lacks, or `only` those at some paths."""
    ranges = dict(_cut_into_parts(samples, encoder.part_size(samples)))
    work = []
    for split, number in ranges:
        views = range(encoder.views if split == "train" else 1)
        paths = [(view, part_path(split, number, view, plan["generation"])) for view in views]
        paths = [(view, path) for view, path in paths if only is None or path in only]
        starts = range(0, len(paths), VIEWS_AT_ONCE)
        work += [(split, number, dict(paths[at : at + VIEWS_AT_ONCE])) for at in starts]
    total = sum(len(ranges[split, number]) * len(paths) for split, number, paths in work)
    size = max(total * encoder.expected_bytes(samples), 1e6)
    say(f"Building {total:,} {encoder.kind}, about {size / 1e6:,.0f} MB, in {writer.location}")

    def tasks() -> Iterator[PartTask]:
        skip_bad = samples.options.skip_bad or only is not None
        for split, number, paths in work:
            chosen = replace(samples.take(ranges[split, number]), skipped={})
            inputs = digest_json([plan["encoder"], plan["versions"], chosen.fingerprint()])
            yield PartTask(writer.location, split, number, paths, chosen, inputs, encoder, skip_bad)

    encoded = Encoded([], np.zeros(len(samples), np.uint64), np.zeros(len(samples), bool), {})
    with progress_bar(encoder.kind, total, "samples") as bar:
        for task, done in run_tasks(tasks(), len(work), workers, scheduler):
            writer.confirm()
            for view, (record, keys) in done.items():
                place = (task.split, task.number, view)
                part = Part(*place, record["samples"], record["digests"], task.paths[view])
                encoded.commits.append((part, record))
                encoded.unreadable |= record["unreadable"]
                if keys is not None:
                    is_read = [name not in record["unreadable"] for name in task.samples.names()]
                    positions = ranges[task.split, task.number][is_read]
                    encoded.contents[positions], encoded.is_stored[positions] = keys, True
            bar.update(len(task.samples) * len(done))
    encoded.commits.sort(key=lambda c: (SPLITS.index(c[0].split), c[0].number, c[0].view))
    return encoded


def _cut_into_parts(samples: Samples, size: int) -> Iterator[tuple[tuple[str, int], np.ndarray]]:
    """Each part's split and number, and its positions in `samples`."""
    for code, split in enumerate(SPLITS):
        positions = np.flatnonzero(samples.table["split"] == code)
        if split == "train":  # the loader shuffles only nearby parts, and sources come sorted
            positions = np.random.RandomState(0).permutation(positions)
        for number, start in enumerate(range(0, len(positions), size)):
            yield (split, number), positions[start : start + size]
