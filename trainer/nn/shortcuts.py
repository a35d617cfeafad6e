"""When a layer may do its submodules' work without calling them."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear
from torch.nn.modules import module as every_module

from hiergraph.pipeline.messages import say
from hiergraph.trainer.kernels import dense
from hiergraph.trainer.kernels.norms import NORM_EPSILON


def is_stock(module: nn.Module | None, kind: type[nn.Module]) -> bool:
    """Whether it is exactly a `kind`, with no hook to miss. A parametrization changes the type."""
    return (
        module is not None
        and type(module) is kind
        and "forward" not in module.__dict__
        and not (module._forward_hooks or module._forward_pre_hooks)
        and not (module._backward_hooks or module._backward_pre_hooks)
        and not (every_module._global_forward_hooks or every_module._global_forward_pre_hooks)
        and not (every_module._global_backward_hooks or every_module._global_backward_pre_hooks)
    )


def is_stock_linear(module: Any, inputs: int, outputs: int) -> bool:
    fits = is_stock(module, nn.Linear) and module.weight.shape == (outputs, inputs)
    return fits and module.bias is not None


def is_stock_layer_norm(module: Any, width: int) -> bool:
    fits = is_stock(module, nn.LayerNorm) and module.normalized_shape == (width,)
    return fits and module.bias is not None and module.eps == NORM_EPSILON


def can_fuse(x: Tensor) -> bool:
    """Whether the kernels apply: they compute in float32 on the CPU, and cannot be traced."""
    return (
        not torch.compiler.is_compiling()
        and x.is_cpu
        and x.dtype != torch.float64
        and type(x) in (Tensor, nn.Parameter)
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
    )


def can_use_triton(x: Tensor) -> bool:
    """Whether the GPU's kernels apply. They compute in float32, and add in no fixed order."""
    return (
        x.is_cuda
        and x.dtype == torch.float32
        and not torch.are_deterministic_algorithms_enabled()
        and not torch._C._are_functorch_transforms_active()
        and triton_runs(x.device.index)
    )


@torch.compiler.assume_constant_result
def triton_runs(gpu: int) -> bool:
    return _try_triton(gpu)


@cache
def _try_triton(gpu: int) -> bool:
    """Triton is absent on Windows, and elsewhere needs a C compiler and a recent card."""
    try:
        from hiergraph.trainer.kernels.cuda_clouds import smallest

        smallest(torch.zeros(1, 2, device=f"cuda:{gpu}"), 1)
    except Exception as error:
        say(f"Going without Triton, which cannot run a kernel here: {error}")
        return False
    return True


def quick_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return dense.linear(x, weight, bias) if can_fuse(x) else linear(x, weight, bias)


def mapped(module: Any, x: Tensor) -> Tensor:
    """`module(x)`, with the linear maps in it made quick on the CPU."""
    if is_stock(module, nn.Sequential):
        for layer in module:
            x = mapped(layer, x)
        return x
    if not (can_fuse(x) and is_stock(module, nn.Linear) and x.ndim == 2):
        return module(x)
    return dense.linear(x, module.weight, module.bias)


def without_autocast(x: Tensor) -> torch.autocast:
    return torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False)


def at_least_float32(x: Tensor) -> Tensor:
    """For sums and differences, which bfloat16 would round away."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
