"""What holds for all five models. In float64 they take the plain path, as on a GPU."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch.nn.utils import parametrize

from hiergraph.pipeline import HiergraphError
from hiergraph.trainer import G4GCN, HGCIC, GatedGCN, ShardLoader
from hiergraph.trainer.kernels import knn
from hiergraph.trainer.nn.registry import MODELS, register_model
from tests.launches import Launches
from tests.oracles.networks import as_pyg
from tests.support import assert_near, randomise_norms

SMALL = {
    "hgcic": {"features": 104, "depth": 2, "edge_cues": [0, 12]},
    "g4gcn": {"features": 104},
    "hgcic-plus": {"features": 104, "layers": 2},
    "dgcnn": {"k": 3, "dropout": 0.0},
    "pointnet": {},
}
every_model = pytest.mark.parametrize("name", SMALL)


def small(name, dtype=torch.float32, **arguments):
    torch.manual_seed(0)
    model = randomise_norms(MODELS[name].target(**SMALL[name] | arguments)).to(dtype)
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    return model


def cast(batch, dtype):
    return batch.apply(lambda x: x.to(dtype) if x.is_floating_point() else x)


@pytest.fixture
def batch_for(graph_store, cloud_store):
    def first(name, dtype=torch.float32, **options):
        if MODELS[name].details["takes"] == "graphs":
            loader = ShardLoader(graph_store, "val", "spatial", 3, columns="paper", **options)
        else:
            loader = ShardLoader(cloud_store, "train", batch_size=4, **{"points": 24} | options)
        return cast(next(iter(loader)), dtype)

    return first


def results(model, batch, rows=None):
    """The logits and every gradient, none of which may be missing."""
    logits = model(batch)[:rows]
    return [logits, *torch.autograd.grad(logits.square().sum(), model.parameters())]


@every_model
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_it_is_the_pyg_network(batch_for, name, dtype):
    ours = small(name, dtype)
    expected = results(as_pyg(ours).double(), batch_for(name, torch.float64))
    assert_near(results(ours, batch_for(name, dtype)), expected, tolerance=5e-3)


@every_model
def test_bfloat16_products_stay_close(batch_for, name):
    model, batch = small(name, **{"k": 24} if name == "dgcnn" else {}).eval(), batch_for(name)
    with torch.autocast("cpu", torch.bfloat16):
        logits, *grads = results(model, batch)
    assert_near([logits], [model(batch)], tolerance=0.05)
    assert all(grad.isfinite().all() and grad.any() for grad in grads)


@every_model
@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("hooks", ["own", "global", "backward"])
def test_hooks_fire_on_every_submodule_and_change_nothing(batch_for, name, hooks):
    model, batch, called = small(name), batch_for(name), set()
    expected = results(copy.deepcopy(model), batch)
    modules = {each for each in model.modules() if not isinstance(each, nn.ModuleList)}

    def note(module, *_):
        called.add(module)

    if hooks == "global":
        handles = [nn.modules.module.register_module_forward_hook(note)]
    elif hooks == "own":
        handles = [module.register_forward_pre_hook(note) for module in modules]
    else:
        modules = {module for module in modules if not list(module.children())}
        handles = [module.register_full_backward_pre_hook(note) for module in modules]
    try:
        assert_near(results(model, batch), expected, tolerance=5e-3)
    finally:
        for handle in handles:
            handle.remove()
    assert called == modules


def change_eps(model, name, module):
    module.eps = 0.5


def parametrise(model, name, module):
    parametrize.register_parametrization(module, "weight", nn.Tanhshrink())


def swap(model, name, module):
    model.set_submodule(name, nn.Sequential(module, nn.Softsign()))


def patch_forward(model, name, module):
    module.forward = lambda x, forward=module.forward: forward(x).tanh()


@pytest.mark.parametrize(
    ("name", "part"), [("hgcic-plus", "blocks.0"), ("dgcnn", "layers.1"), ("pointnet", "")]
)
@pytest.mark.parametrize(
    ("change", "attribute"),
    [(change_eps, "eps"), (parametrise, "weight"), (swap, "forward"), (patch_forward, "weight")],
)
@torch.no_grad()
def test_a_change_to_any_one_submodule_counts(batch_for, name, part, change, attribute):
    model, batch = small(name).eval(), batch_for(name)
    model.head, before = nn.Identity(), model.embed(batch)
    for path, module in model.get_submodule(part).named_modules(prefix=part):
        if hasattr(module, attribute) and not list(module.children()) and path != "head":
            changed = copy.deepcopy(model)
            change(changed, path, changed.get_submodule(path))
            assert (changed(batch) - before).norm() > 2e-5 * before.norm(), path


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        *((name, {}, {}) for name in SMALL),
        ("hgcic", {}, {"pad": True}),
        ("hgcic-plus", {"regions": True, "keys": 8}, {"pad": True}),
    ],
)
def test_it_compiles_whole(batch_for, name, arguments, options):
    torch.compiler.reset()
    model, batch = (
        small(name, torch.float64, **arguments),
        batch_for(name, torch.float64, **options),
    )
    twin = copy.deepcopy(model)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(results(compiled, batch), results(twin, batch))
    torch.testing.assert_close(model.state_dict(), twin.state_dict())


@pytest.mark.parametrize("name", ["hgcic", "g4gcn", "hgcic-plus"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("regions", [False, True])
def test_padding_changes_nothing(batch_for, name, dtype, regions):
    model, padded = small(name, dtype, regions=regions), batch_for(name, dtype, pad=True)
    expected = results(model, batch_for(name, dtype))
    assert len(model(padded)) > len(expected[0])
    assert model(padded).isfinite().all()
    assert_near(results(model, padded, len(expected[0])), expected)


@pytest.mark.parametrize(("name", "arguments"), [("hgcic", {}), ("hgcic-plus", {"keys": 8})])
def test_a_padded_epoch_in_float32_compiles_a_few_times(graph_store, name, arguments):
    torch.compiler.reset()
    model, counter = small(name, **arguments), CompileCounter()
    compiled = torch.compile(model, fullgraph=True, backend=counter)
    loader = ShardLoader(graph_store, "train", "spatial", 5, columns="paper", pad=True)
    for batch in loader:
        assert_near([compiled(batch)[batch.y >= 0]], [model(batch)[batch.y >= 0]])
    assert counter.frame_count <= 3 < len(loader) / 4


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {}) for name in SMALL),
        *(("hgcic", {"depth": depth}) for depth in (0, 1)),
        *(("hgcic-plus", {"regions": True, "tree": tree}) for tree in (True, False)),
    ],
)
def test_a_step_reads_no_value_and_reaches_every_parameter(batch_for, name, arguments):
    """Meta tensors have no values. MPS lacks the named operations, or they do not repeat."""
    model, batch = small(name, **arguments).to("meta"), batch_for(name).to("meta")
    with Launches() as step:
        results(model, batch)
    assert not step.named("embedding_bag", "segment")


def test_hgcics_repeats_reach_every_parameter_on_the_smallest_graphs():
    layer, (h, e) = GatedGCN(8).double(), torch.randn(2, 2, 8).double()
    graph = torch.tensor([[0, 1], [1, 0]]), torch.tensor([0, 2]), torch.tensor([0])
    out, _ = layer(h, e, *graph, most=0, final=True)
    assert torch.equal(out, h)
    assert not any(grad.any() for grad in torch.autograd.grad(out.sum(), layer.parameters()))


def test_dgcnn_keeps_no_row_for_each_edge_and_no_square_matrix(batch_for, monkeypatch):
    monkeypatch.setattr(knn, "BLOCK", 5000)
    model, batch = small("dgcnn", torch.float64, k=7), batch_for("dgcnn", torch.float64, points=99)
    with Launches() as step:
        results(model, batch)
    shapes = {launch.shape for launch in step.seen if launch.shape}
    assert (4 * 99, 7) in shapes
    assert not [shape for shape in shapes if shape[-2:] == (99, 99)]
    assert not [s for s in shapes if s.numel() > 4 * 99 * 7 and s.numel() % (99 * 7) == 0]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("dgcnn", {"k": 4096}, "--k must be from 1 to 256"),
        ("dgcnn", {"dropout": 2}, "--set dropout must be from 0 to 1"),
        ("pointnet", {"classes": 0}, "`classes` is a count"),
        ("hgcic", {"depth": -1}, "--depth must be at least 0"),
        ("hgcic", {"width": 7.5}, "--set width must be a whole number"),
        ("hgcic", {"tree": False}, "applies only to region labels"),
        ("g4gcn", {"edge_cues": [104]}, "columns from 0 to 103"),
        ("hgcic-plus", {"width": 70}, "multiple of 4"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(HiergraphError, match=message):
        small(name, **arguments)


def test_edge_cues_leave_out_missing_columns():
    cues = MODELS["hgcic-plus"].details["presets"]["fast"]["edge_cues"]
    assert cues(["area", "redness", "mean_x"]) == [2, 0]
    assert cues(["redness"]) == []


def test_weights_that_could_not_matter_still_load():
    HGCIC(depth=0).load_state_dict(HGCIC().state_dict())
    weights = G4GCN().state_dict() | {"layers.3.edge_norm.weight": torch.ones(70)}
    G4GCN().load_state_dict(weights)
    with pytest.raises(RuntimeError, match="Unexpected"):
        G4GCN().load_state_dict(weights | {"layers.3.other": torch.ones(70)})


def test_the_registry_is_light_and_checks_what_it_is_given():
    code = "import sys, hiergraph.trainer.nn.registry; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(HiergraphError, match="must take graphs or clouds"):
        register_model("mine", takes="images")
    with pytest.raises(HiergraphError, match="fast, paper, regions"):
        register_model("mine", presets={"width": 3})
