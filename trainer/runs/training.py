"""`train`: from what a user asks to a run folder, new or resumed."""

import json
import os
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

import torch

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import progress_bar, say, versions
from hiergraph.pipeline.registry import Stage
from hiergraph.pipeline.settings import differences
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.loader import StoreLike, open_store
from hiergraph.trainer.data.registry import ADJACENCIES
from hiergraph.trainer.engine import devices
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.logs import EpochLog, validation_scores
from hiergraph.trainer.engine.loop import fit
from hiergraph.trainer.engine.presets import make_config
from hiergraph.trainer.engine.ranks import Ranks, join_ranks
from hiergraph.trainer.engine.schedule import best_row
from hiergraph.trainer.engine.settings import TrainSettings
from hiergraph.trainer.nn.registry import MODELS
from hiergraph.trainer.runs.fine_tuning import check_columns, inherit_data, inherit_weights
from hiergraph.trainer.runs.folder import EVENTS, RunFolder, RunWriter, digest_weights
from hiergraph.trainer.runs.overlap import record_seen, samples_digest, split_digest
from hiergraph.trainer.runs.run import Run

_NOT_FOR_RUNS = ("parts", "skipped", "left_out", "versions", "digest", "format_version")


@dataclass(frozen=True)
class Request:
    """A run that has been asked for and checked, but not begun."""

    given: Record
    store: Store
    config: Config
    plugins: list[Stage]
    parent: Run | None
    card: Record

    @classmethod
    def of(cls, given: Record, store: Store, ranks: int = 1) -> "Request":
        parent = Run(given["init"]) if given.get("init") else None
        if parent:
            check_columns(parent, store)
        config = make_config(given, store, parent.config if parent else None)
        store.check_trainable()
        data = {key: value for key, value in store.manifest.items() if key not in _NOT_FOR_RUNS}
        stages = [MODELS[config.model], *([ADJACENCIES[config.adj]] if config.adj else [])]
        plugins = [stage for stage in stages if not stage.is_ours]
        code = {f"the code of the {stage}": stage.code for stage in plugins}
        if parent:
            code["the weights of --init"] = digest_weights(parent.files.weights(parent.card))
        card = {
            "config": asdict(config),
            "given": sorted(given),
            "code": code,
            "ranks": ranks,
            "versions": versions("torch", "torch-geometric", "numba", "numpy"),
            "store": {"address": str(store), "digest": store.digest},
            "data": inherit_data(parent, data) if parent else data,
        }
        return cls(given, store, config, plugins, parent, json.loads(json.dumps(card)))

    def rehearse(self) -> None:
        """Raise what setting the run up would raise."""
        learner = Learner(self.config, self.store, self.card["data"], torch.device("cpu"), Ranks())
        if self.parent:
            inherit_weights(self.parent, learner)

    def earlier_card(self, folder: RunFolder, overwrite: bool) -> Record | None:
        """The card of this same run, if the folder holds it. Another run there is an error."""
        if self.parent and self.parent.folder.resolve() == folder.path.resolve():
            raise HiergraphError(f"{folder.path} is the run of --init. Choose another --out.")
        if overwrite or not folder.holds_a_run():
            return None
        card = folder.card()
        # Only what a user chose, then or now: an upgrade may have changed the defaults.
        # Format 1 lists every option, and its default batch did not shrink for a small store.
        then = card["given"] if "given" in card else card["settings"].keys() - {"batch_size"}
        chosen = {*then, *self.card["given"], "model", "recipe"}
        if changes := differences(*(_identity(each, chosen) for each in (card, self.card))):
            raise HiergraphError(
                f"{folder.path} holds a different run: {'; '.join(changes)}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        return card


def _identity(card: Record, chosen: set[str]) -> Record:
    bare = {key.rpartition(".")[2] for key in chosen} - {"precision"}
    flat = Config.of_card(card).flat()
    settings = {key: value for key, value in flat.items() if key.rpartition(".")[2] in bare}
    fixed = {"the store's digest": card["store"]["digest"], "ranks": card["ranks"]}
    return settings | card.get("code", {}) | fixed


def train(
    store: StoreLike,
    out: str | os.PathLike[str],
    settings: TrainSettings | None = None,
    *,
    device: str | None = None,
    precision: str = "auto",
    compile: bool | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
) -> None:
    """Train a model into the run folder `out`, or carry on from its last finished epoch."""
    given = (settings or TrainSettings()).given() | (
        {} if precision == "auto" else {"precision": precision}
    )
    store, writer, target = open_store(store), RunWriter(out), devices.choose_device(device)
    devices.keep_freed_memory()
    with join_ranks(target) as ranks, ExitStack() as stack:
        request, leads = Request.of(given, store, ranks.count), ranks.leads
        log = stack.enter_context(EpochLog(writer.path / EVENTS if tensorboard and leads else None))
        if leads:
            stack.enter_context(writer.locked())
        earlier = ranks.from_leader(leads and request.earlier_card(writer, overwrite))
        if earlier and earlier.get("finished"):
            if leads and earlier["store"]["address"] != str(store):
                writer.write_card(earlier | {"store": earlier["store"] | request.card["store"]})
            say(f"{out} is finished: nothing left to do.")
            return

        config = Config.of_card(earlier or request.card)
        config = (
            replace(config, precision=request.config.precision) if "precision" in given else config
        )
        stack.enter_context(devices.repeatable(config.deterministic))
        learner = Learner(config, store, request.card["data"], target, ranks, compile)
        if checkpoint := ranks.from_leader(leads and earlier and writer.checkpoint()):
            learner.restore(checkpoint)
            if config.precision == "auto":  # it goes on as it began, where the device allows
                learner.bfloat16 &= earlier["hardware"]["bfloat16"]
            say(f"Resuming {out} after epoch {len(learner.history)}.")
        elif request.parent:
            inherit_weights(request.parent, learner)
        if leads:
            seen = record_seen(store, request.parent.seen() if request.parent else None)
            writer.begin(_card(request, earlier, learner), seen, resumes=bool(earlier))
        _fit_and_save(learner, writer if leads else None, log)


def _card(request: Request, earlier: Record | None, learner: Learner) -> Record:
    """A resumed run keeps its card, and lists each change of hardware or precision."""
    card, hardware = earlier or request.card, learner.hardware()
    stretches = card.get("trained_on", [{"from_epoch": 1, **card["hardware"]}] if earlier else [])
    if not stretches or not stretches[-1].items() >= hardware.items():
        stretches = [*stretches, {"from_epoch": len(learner.history) + 1, **hardware}]
    digests = {"samples": samples_digest(request.store), "split": split_digest(request.store)}
    return card | {
        "config": json.loads(json.dumps(asdict(learner.config))),
        "store": request.card["store"] | digests,
        "hardware": hardware,
        "trained_on": stretches,
    }


def _fit_and_save(learner: Learner, writer: RunWriter | None, log: EpochLog) -> None:
    steps = len(learner.training)
    total, done = steps * learner.config.epochs, steps * len(learner.history)
    with progress_bar("training", total, "steps", done, hide=not writer) as bar:
        for row in fit(learner, bar.update):
            if writer:
                writer.save(learner.checkpoint())
                log.write(row)
    if writer:
        writer.save(learner.checkpoint())  # in case a kill fell between the last save's files
        best = best_row(learner.config, learner.history)
        writer.finish(best["epoch"])
        say(f"Kept epoch {best['epoch']}, at {validation_scores(best)}, in {writer.path}")
