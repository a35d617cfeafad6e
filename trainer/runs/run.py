"""A trained run: its model, and data prepared as its own was."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn
from torch_geometric.data import Batch

from hiergraph.pipeline.errors import HiergraphError, reading
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.portable import quoted
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.batches import Batcher
from hiergraph.trainer.data.loader import ShardLoader, StoreLike, open_store
from hiergraph.trainer.data.options import Scale, make_batcher, scale_of
from hiergraph.trainer.data.preparation import build_differences, check_prepared
from hiergraph.trainer.data.registry import ADJACENCIES
from hiergraph.trainer.engine.config import Config
from hiergraph.trainer.engine.kinds import KINDS
from hiergraph.trainer.engine.learner import make_loader
from hiergraph.trainer.engine.tasks import task_of
from hiergraph.trainer.engine.weights import build_model
from hiergraph.trainer.nn.registry import MODELS
from hiergraph.trainer.runs.folder import CARD, WEIGHTS, RunFolder
from hiergraph.trainer.runs.overlap import Seen, samples_digest, trains_on_the_same

SHIPPED = Path(__file__).parent / "shipped"


class Run:
    """A run folder, or a model that ships with the package, opened for reading."""

    def __init__(self, run: str | os.PathLike[str]) -> None:
        shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{CARD}"))
        self.address, self.files = os.fspath(run), RunFolder(run)
        if self.address in shipped and not self.files.holds_a_run():
            self.files = RunFolder(SHIPPED / run)
        self.folder, self.name = self.files.path, self.files.path.resolve().name
        if not (self.folder / CARD).is_file():
            raise HiergraphError(
                f"{run} is not a run folder: it has no {CARD}. Give the --out of "
                f"`hiergraph train`, or a shipped model: {', '.join(shipped)}."
            )
        self.card = self.files.card()
        with reading(self.folder / CARD):
            self.config = Config.of_card(self.card)
            self.data: Record = self.card["data"]
            self.classes: list[str] = self.data["classes"]
            self.kind, self.task = KINDS[self.data["kind"]], task_of(self.data)

    def __fspath__(self) -> str:
        return self.address

    @cached_property
    def model(self) -> nn.Module:
        """The network with its best weights, on the CPU and in evaluation mode.

        It refuses a batch that says it was prepared in another way than the run's.
        """
        for change in self._edited_stages():
            say(f"Warning: {change}, so its answers may not be the run's.")
        weights, model = self.files.weights(self.card), build_model(self.config)
        with reading(self.folder / WEIGHTS):
            model.load_state_dict(weights)
        model.register_forward_pre_hook(partial(_check_input, self.batcher))
        return model.eval()

    @cached_property
    def encoder(self) -> Any:
        return self.kind.encoder_like(self.data)

    @cached_property
    def batcher(self) -> Batcher:
        config = self.config
        options = config.adj or "", config.columns, True, config.points or 0
        return make_batcher(self.data, self.name, *options, pixels=config.pixels)

    @property
    def scaling(self) -> Scale:
        return scale_of(self.data)

    def transform(self, sample: Any) -> Batch:
        """A path, an image or an array of points to a batch of one, as `predict` makes it."""
        is_path = isinstance(sample, str | os.PathLike)
        return self.batch([self.encoder.encode(Path(sample).expanduser() if is_path else sample)])

    def batch(self, encoded: list[Any]) -> Batch:
        return self.batcher([(self.encoder.pack(encoded)[0], np.arange(len(encoded)))])

    def loader(
        self, store: StoreLike, split: str = "test", *, allow_mismatch: bool = False
    ) -> ShardLoader:
        """A whole split of any store, scaled and numbered as this run's data was."""
        self.mismatch(store := open_store(store), allow_mismatch)
        return self.unchecked_loader(store, split, self.classes)

    def unchecked_loader(self, store: Store, split: str, classes: list[str]) -> ShardLoader:
        options = {"classes": classes, "rank": 0, "world_size": 1}
        loader = make_loader(store, split, self.config, self.data, **options)
        loader.batcher = replace(loader.batcher, prepared=self.batcher.prepared)
        return loader

    def mismatch(self, store: Store, allowed: bool = False, any_classes: bool = False) -> list[str]:
        """How a store differs from what the model can be scored on. Any is an error by default."""
        for key, ours, theirs in (
            ("takes", self.data["kind"], store.kind),
            ("labels", self.task.name, task_of(store.manifest).name),
        ):
            if ours != theirs:
                raise HiergraphError(f"{self.name} {key} {ours}, but {store} holds {theirs}.")
        if (unknown := sorted(set(store.classes) - set(self.classes))) and not any_classes:
            raise HiergraphError(
                f"{store} has classes that {self.name} does not know: {', '.join(unknown[:10])}. "
                "Use a store of the data that it was trained on."
            )
        if (edited := self._edited_stages()) and not allowed:
            raise HiergraphError(
                f"The scores might not be the run's: {'; '.join(edited)}. Put the code back, "
                "train again with --overwrite, or pass --allow-mismatch."
            )
        found = build_differences(self.data, store.manifest)
        if self._is_rebuilt(store):
            found.append("it has been rebuilt from other data since the run trained on it")
        if found and not allowed:
            raise HiergraphError(
                f"{store} does not match {self.name}: {'; '.join(found)}. Build a store that does "
                f"with `hiergraph {self.kind.command} SOURCE --out NEW.zarr --like "
                f"{quoted(self.address)}`, or pass --allow-mismatch."
            )
        return found + edited

    def _edited_stages(self) -> list[str]:
        config, then = self.config, self.card.get("code", {})
        stages = [MODELS[config.model], *([ADJACENCIES[config.adj]] if config.adj else [])]
        return [
            f"the code of the {stage} has changed since {self.name} was trained"
            for stage in stages
            if then.get(f"the code of the {stage}", stage.code) != stage.code
        ]

    def _is_rebuilt(self, store: Store) -> bool:
        then = self.card["store"]
        if then["address"] != str(store) or then["digest"] == store.digest:
            return False
        if "samples" in then:
            return then["samples"] != samples_digest(store)
        return not trains_on_the_same(self.seen(), store)

    def store(self) -> Store:
        """The store that the run trained on."""
        address = self.card["store"]["address"]
        if address is None:
            raise HiergraphError(f"{self.name} ships without its data.")
        return Store(address)

    def history(self) -> list[Record]:
        return self.files.history()

    def seen(self) -> Seen:
        return self.files.seen()


def find_runs(addresses: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Each run once, for runs and for folders of them."""
    found = []
    for address in addresses:
        path = Path(address).expanduser()
        if not path.is_dir() or (path / CARD).is_file():
            found.append(Run(address))
        elif cards := sorted(path.rglob(CARD)):
            found += [Run(card.parent) for card in cards]
        else:
            raise HiergraphError(f"{address} holds no runs. Give the --out of `train` or `sweep`.")
    return list({run.folder.resolve(): run for run in found}.values())


def _check_input(batcher: Batcher, _: nn.Module, inputs: tuple[Any, ...]) -> None:
    for data in inputs[:1]:
        check_prepared(batcher, data)
