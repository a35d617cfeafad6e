"""The job that both pipelines share: plan the parts, encode each, then write the manifest.

Copies with equal bytes are known before the splits are drawn. A copy in another file format shows
only when it is decoded, and a pass just for that would double the cost of reading. So the keys
come out of the encoding, and only if they show a leak are the splits drawn and encoded again.
"""

import json
from dataclasses import asdict, dataclass

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.job import format1, summary
from hiergraph.pipeline.job.encoding import Encoded, encode_parts
from hiergraph.pipeline.job.parts import Encoder
from hiergraph.pipeline.messages import say, versions
from hiergraph.pipeline.settings import check_range, differences
from hiergraph.pipeline.sources.copies import SameContent, same_content
from hiergraph.pipeline.sources.samples import Samples
from hiergraph.pipeline.sources.splits import deal
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.pipeline.store.writer import StoreWriter

_LIBRARIES = ("numpy", "numba", "scikit-image", "higra", "pillow", "tifffile", "zarr")
_REPLACE = "Choose another --out, or pass --overwrite to replace it."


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


class Job:
    """Builds, resumes, repairs or replaces one store."""

    def __init__(
        self, samples: Samples, writer: StoreWriter, encoder: Encoder, options: JobOptions
    ) -> None:
        self.samples, self.writer, self.options = samples, writer, options
        self._unfitted = encoder
        self.finished, self.started = writer.manifest(), writer.plan()
        self._source = samples.fingerprint()
        self._make_plan(self._known_copies())

    def run(self) -> Store:
        if not (self.finished and self._keep(self.finished)):
            if self.finished:
                self.plan["generation"] = 1 - self.finished.get("generation", 0)
            elif self.started:
                self._check_resumable(self.started)
                self.plan["generation"] = self.started.get("generation", 0)
            try:
                self._build()
            except HiergraphError:
                # The user has been asked to change something, so the next plan may differ.
                self.writer.start({**self.plan, "awaiting_repair": True})
                raise
        return Store(self.writer.location.address)

    def _known_copies(self) -> SameContent:
        """What an earlier pass over this source found, if it drew its splits in the same way."""
        asked = self.samples.options.settings().items()
        for record in filter(None, (self.finished, self.started)):
            if record["source"] == self._source and asked <= record["settings"].items():
                return record["same_content"]
        return {}

    def _make_plan(self, same: SameContent, generation: int = 0) -> None:
        if same:
            self.samples = deal(self.samples, same)
        self.encoder = self._unfitted.fitted(self.samples)
        plan = {
            "kind": self.encoder.kind,
            "settings": {**asdict(self.encoder.settings), **self.samples.options.settings()},
            "source": self._source,
            "encoder": self.encoder.identity(),
            "versions": versions(*_LIBRARIES),
            "same_content": same,
            "generation": generation,
        }
        self.plan: Record = json.loads(json.dumps(plan))

    def _changes(self, record: Record) -> list[str]:
        """How the request differs from the one in a plan or manifest."""
        if record["format_version"] == 1:
            settings = self._unfitted.settings
            return format1.changed_settings(record, self.encoder.kind, settings, self.samples)
        old, new = ({"kind": plan["kind"], **plan["settings"]} for plan in (record, self.plan))
        if changes := differences(old, new):
            return changes
        if record["source"] != self._source:
            return ["the source has changed", *differences(record["source"], self._source)]
        return []

    def _refuse_unless_overwriting(self, changes: list[str]) -> None:
        if not self.options.overwrite:
            raise HiergraphError(
                f"{self.writer.location} was built differently: {'; '.join(changes)}. {_REPLACE}"
            )

    def _check_resumable(self, started: Record) -> None:
        if changes := self._changes(started):
            if "awaiting_repair" not in started:
                self._refuse_unless_overwriting(changes)
        elif any(started.get(key) != self.plan[key] for key in ("encoder", "versions")):
            say("The code has changed since this build began, so every part is made afresh.")

    def _keep(self, manifest: Record) -> bool:
        """Whether the finished store is the one asked for, once any damage has been repaired."""
        store, changes = Store(self.writer.location.address), self._changes(manifest)
        if manifest["format_version"] == 1:
            return not self.options.overwrite and self._keep_format_1(store, changes)
        if changes := changes or differences(manifest["encoder"], self.plan["encoder"]):
            self._refuse_unless_overwriting(changes)
            return False
        self.plan["generation"] = manifest["generation"]
        if damaged := store.damaged_parts():
            say(f"Repairing {', '.join(damaged)}.")
            rewritten = [part for part, _ in self._encode(damaged).commits]
            if rewritten != [part for part in store.all_parts if part.path in damaged]:
                self._refuse_unless_overwriting(["its damaged parts now come out otherwise"])
                return False
        else:
            say(f"{store} is complete: nothing left to do.")
        if self.started and self.started.get("generation") == manifest["generation"]:
            self.writer.sweep(store.all_parts)  # a kill may have come just after the manifest
        return True

    def _keep_format_1(self, store: Store, changes: list[str]) -> bool:
        if not changes and (damaged := store.damaged_parts()):
            raise HiergraphError(
                f"{store} has damaged parts ({', '.join(damaged)}), and is of format 1, which "
                f"this version no longer writes. {_REPLACE}"
            )
        if changes or not format1.holds_same_samples(store, self.samples):
            self._refuse_unless_overwriting(changes or ["its samples or their classes differ"])
        say(
            f"{store} is complete: nothing left to do. It is of format 1, whose splits took no "
            "account of copies or groups and whose views are mirrored; --overwrite rebuilds it."
        )
        return True

    def _encode(self, only: list[str] | None = None) -> Encoded:
        where = self.options.workers, self.options.scheduler
        return encode_parts(self.samples, self.writer, self.encoder, self.plan, *where, only)

    def _build(self) -> None:
        while True:
            self.writer.start(self.plan)
            encoded = self._encode()
            summary.check_readable(self.samples, encoded)
            if self.samples.objection:
                raise HiergraphError(self.samples.objection)
            if not (same := self._copies_that_matter(encoded)):
                break
            say("Some files are copies in another format, so the splits are drawn again.")
            self._make_plan(same, self.plan["generation"])
        originals = [(part, commit) for part, commit in encoded.commits if part.view == 0]
        training = [commit for part, commit in originals if part.split == "train" and part.samples]
        description = {
            **self.plan,
            "classes": self.samples.classes,
            **self.encoder.describe([commit for _, commit in originals], training),
            **summary.describe_splits(self.samples, encoded),
        }
        self.writer.finish(description, [part for part, _ in encoded.commits])
        for sentence in (*description.get("notices", ()), *description["split_notes"]):
            say(sentence)
        if skipped := description["skipped"]:
            say(f"Skipped {len(skipped):,} unreadable files; `hiergraph inspect` lists them.")

    def _copies_that_matter(self, encoded: Encoded) -> SameContent:
        """All that is known of copies, if the splits must change for them; otherwise nothing."""
        if self.samples.keeps_published_splits:
            return {}
        known = self.plan["same_content"]
        same = known | same_content(self.samples, encoded.contents)
        leaks = any(summary.overlap(self.samples, encoded).values())
        # All folds must be drawn knowing the same, or they would not test each sample once.
        return same if same != known and (leaks or self.samples.options.fold) else {}
