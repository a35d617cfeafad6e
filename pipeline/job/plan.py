"""The job that both pipelines share: plan the parts, encode each, then write the manifest."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.job.parts import Encoder, PartTask
from hiergraph.pipeline.job.workers import run_tasks
from hiergraph.pipeline.messages import progress_bar, say, versions
from hiergraph.pipeline.settings import SPLITS, check_range, differences
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.store.digests import digest_json
from hiergraph.pipeline.store.layout import Part, Record, Store, StoreWriter

_LIBRARIES = ("numpy", "numba", "scikit-image", "higra", "pillow", "trimesh", "zarr")


@dataclass(frozen=True)
class JobOptions:
    """How a build runs."""

    limit: int | None = None
    """Take only this many samples of each of the source's own splits."""
    workers: int | None = None
    """Local worker processes: one for each core by default, and 0 to work in this process."""
    scheduler: str | None = None
    """The address of a running Dask scheduler, to use in place of local workers."""
    overwrite: bool = False
    skip_bad: bool = False

    def __post_init__(self) -> None:
        check_range("limit", self.limit, 1)
        check_range("workers", self.workers, 0)
        if self.scheduler and self.workers is not None:
            raise HiergraphError("Give --workers or --scheduler, not both.")


def run_job(samples: Samples, writer: StoreWriter, encoder: Encoder, options: JobOptions) -> Store:
    """Build, resume or repair the store."""
    plan = {
        "kind": encoder.kind,
        "settings": {**asdict(encoder.settings), "limit": options.limit, "split": samples.scheme},
        "source": samples.fingerprint(),
    }
    if _is_up_to_date(writer, plan, options):
        say(f"{writer.location} is complete: nothing left to do.")
        return Store(writer.location.address)

    writer.start(plan)
    commits = _encode_parts(samples, writer, encoder, options)
    originals = [(part, commit) for part, commit in commits if part.view == 0]
    unreadable = {
        name: why for _, commit in originals for name, why in commit["unreadable"].items()
    }
    training = [commit for part, commit in originals if part.split == "train" and part.samples]
    if unreadable and not (options.skip_bad and training):
        writer.start({**plan, "awaiting_repair": True})
        raise HiergraphError(_list_unreadable(unreadable))
    if unreadable:
        say(f"Skipped {len(unreadable):,} unreadable files; `hiergraph inspect` lists them.")
    description = {
        **plan,
        **encoder.describe([commit for _, commit in originals], training),
        "classes": samples.classes,
        "skipped": dict(sorted(unreadable.items())),
        "versions": versions(*_LIBRARIES),
    }
    writer.finish(description, [part for part, _ in commits])
    return Store(writer.location.address)


def _is_up_to_date(writer: StoreWriter, plan: Record, options: JobOptions) -> bool:
    """Compare the plan with what the store holds, and refuse to mix the two."""
    previous = writer.plan()
    if previous is None:
        return False
    changes = differences(
        {"kind": previous["kind"], **previous["settings"]},
        {"kind": plan["kind"], **plan["settings"]},
    )
    # After we have asked for unreadable files to be put right, a changed source is expected.
    if not changes and previous["source"] != plan["source"] and "awaiting_repair" not in previous:
        changes = ["the source has changed", *differences(previous["source"], plan["source"])]
    if changes and not options.overwrite:
        raise HiergraphError(
            f"{writer.location} was built differently: {'; '.join(changes)}. "
            "Choose another --out, or pass --overwrite to replace it."
        )
    if changes:
        writer.clear()
    if writer.manifest() is None:
        return False
    if damaged := Store(writer.location.address).damaged_parts():
        say(f"Repairing {', '.join(damaged)}.")
    return not damaged


def _encode_parts(
    samples: Samples, writer: StoreWriter, encoder: Encoder, options: JobOptions
) -> list[tuple[Part, Record]]:
    ranges = list(_cut_into_parts(samples, encoder.part_size(samples), encoder.views))
    total = sum(len(positions) for *_, positions in ranges)
    size = total * encoder.expected_bytes(samples)
    say(f"Building {total:,} {encoder.kind}, about {size / 1e6:,.0f} MB, in {writer.location}")

    def tasks() -> Iterator[PartTask]:
        for split, number, view, positions in ranges:
            chosen = samples.take(positions)
            inputs = digest_json([asdict(encoder.settings), chosen.fingerprint()])
            yield PartTask(
                writer.location, split, number, view, chosen, inputs, encoder, options.skip_bad
            )

    commits = []
    with progress_bar(encoder.kind, total, "samples") as bar:
        for task, commit in run_tasks(tasks(), len(ranges), options.workers, options.scheduler):
            part = Part(task.split, task.number, task.view, commit["samples"], commit["digests"])
            commits.append((part, commit))
            bar.update(len(task.samples))
    return sorted(commits, key=lambda pair: (SPLITS.index(pair[0].split), pair[0].path))


def _cut_into_parts(
    samples: Samples, size: int, views: int
) -> Iterator[tuple[str, int, int, np.ndarray]]:
    """Each part's split, number, view and positions in `samples`."""
    for code, split in enumerate(SPLITS):
        positions = np.flatnonzero(samples.table["split"] == code)
        if split == "train":  # the loader shuffles only nearby parts, and sources come sorted
            positions = np.random.RandomState(0).permutation(positions)
        for number, start in enumerate(range(0, len(positions), size)):
            for view in range(views if split == "train" else 1):
                yield split, number, view, positions[start : start + size]


def _list_unreadable(unreadable: dict[str, str]) -> str:
    lines = "".join(f"\n  {name}: {why}" for name, why in sorted(unreadable.items()))
    return (
        f"Cannot read {len(unreadable):,} of the source's files:{lines}\n"
        "Fix or remove them and run again, or pass --skip-bad. Finished work is kept."
    )
