"""`train --init`: what a run takes over from the one that it starts from."""

from hiergraph.pipeline.errors import HiergraphError
from hiergraph.pipeline.messages import say
from hiergraph.pipeline.store.layout import Record, Store
from hiergraph.trainer.data.options import chosen_columns
from hiergraph.trainer.engine.learner import Learner
from hiergraph.trainer.engine.weights import build_model, copy_weights
from hiergraph.trainer.runs.run import Run


def check_columns(parent: Run, store: Store) -> None:
    """Other columns would not fit the weights, so only another store can mend this."""
    if store.kind != parent.data["kind"]:
        return
    needed = chosen_columns(parent.data, parent.config.columns or "none")
    if not set(needed) <= set(store.manifest.get("columns", ())):
        raise HiergraphError(
            f"--init {parent.address} reads columns that {store} lacks. Rebuild it with "
            f"`--features {parent.data['settings']['features']}`."
        )


def inherit_data(parent: Run, data: Record) -> Record:
    """The weights make sense only on features that are scaled as they were."""
    return data | {
        key: parent.data[key] for key in ("scaling", "typical_size") if key in parent.data
    }


def inherit_weights(parent: Run, learner: Learner) -> None:
    """Other classes get a new output layer: the tensors whose shapes follow their number."""
    inherited, own = copy_weights(parent.model), copy_weights(learner.model)
    new: set[str] = set()
    if parent.task.name != learner.task.name:
        new = {
            name
            for name in own
            if name not in inherited or own[name].shape != inherited[name].shape
        }
    if parent.classes != learner.classes or parent.task.name != learner.task.name:
        wider = build_model(learner.config, learner.training, classes=len(learner.classes) + 1)
        new |= {
            name for name, tensor in copy_weights(wider).items() if tensor.shape != own[name].shape
        }
        say(f"The classes differ from {parent.name}'s, so the output layer is new.")
    for name in own.keys() - new:
        if name not in inherited or inherited[name].shape != own[name].shape:
            raise HiergraphError(
                f"{parent.name} has no weights of the shape of {name}. With --init, keep the "
                "model's size and --columns as they were."
            )
        own[name] = inherited[name]
    learner.model.load_state_dict(own)
