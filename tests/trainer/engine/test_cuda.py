"""The GPU's paths against the CPU's: `pytest --gpu tests/test_cuda.py`."""

import copy

import pytest
import torch
from torch_geometric.data import Batch, Data

from hiergraph.trainer import (
    DGCNN,
    G4GCN,
    HGCIC,
    GraphDataset,
    HGCICPlus,
    PointNet,
    Run,
    TrainSettings,
    train,
)
from tests.support import assert_near, train_until_second_epoch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU and --gpu")


def logits_and_gradient(model, batch, bfloat16=False):
    device = next(model.parameters()).device
    with torch.autocast(device.type, torch.bfloat16, bfloat16):
        logits = model(batch.clone().to(device))
    grads = torch.autograd.grad(logits.square().sum(), model.parameters(), materialize_grads=True)
    return [logits.cpu(), torch.cat([grad.flatten() for grad in grads]).cpu()]


@pytest.mark.parametrize("network", [HGCIC, G4GCN, HGCICPlus])
def test_graph_models(graph_store, network):
    torch.manual_seed(0)
    batch, on_cpu = Batch.from_data_list(GraphDataset(graph_store, adj="spatial")[:5]), network(195)
    on_gpu = copy.deepcopy(on_cpu).cuda()
    assert_near(logits_and_gradient(on_gpu, batch), logits_and_gradient(on_cpu, batch), 1e-2)


@pytest.mark.parametrize("sizes", [(600, 600), (600, 40)])
@pytest.mark.parametrize("network", [DGCNN, PointNet])
def test_cloud_models(network, sizes):
    torch.manual_seed(0)
    batch = Batch.from_data_list([Data(pos=torch.randn(size, 3)) for size in sizes])
    on_cpu = network().eval()
    on_gpu, expected = copy.deepcopy(on_cpu).cuda(), logits_and_gradient(on_cpu, batch)
    assert_near(logits_and_gradient(on_gpu, batch), expected, 1e-2)
    assert_near(logits_and_gradient(on_gpu, batch, bfloat16=True)[:1], expected[:1], 0.05)


@pytest.mark.parametrize("kind", ["graphs", "clouds"])
def test_a_run_resumes_learns_and_serves_on_either_device(request, kind, cli, tmp_path):
    store, files, settings = {
        "graphs": ("graph_store", "pictures", TrainSettings(epochs=4, batch_size=8)),
        "clouds": (
            "cloud_store",
            "meshes",
            TrainSettings(epochs=12, batch_size=17, points=64, k=6),
        ),
    }[kind]
    store, files = request.getfixturevalue(store), request.getfixturevalue(files)
    train_until_second_epoch(store, tmp_path, settings)
    train(store, tmp_path, settings)
    assert Run(tmp_path).card["hardware"]["device"] == "cuda"
    assert cli("evaluate", tmp_path, store, "--json")["accuracy"] > 0.9
    on_gpu, on_cpu = (
        [
            [*row["probabilities"].values()]
            for row in cli("predict", tmp_path, files, "--json", "--device", device)
        ]
        for device in ("cuda", "cpu")
    )
    assert_near([torch.tensor(on_gpu)], [torch.tensor(on_cpu)], 1e-2)
    cli("report", tmp_path, "--out", tmp_path / "report.html")
