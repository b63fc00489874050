"""FSDP: each process holds a slice of every weight, and gathers a matrix only while it is in use."""

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor

from prompttrans.t5.projection import Projection


def shard(objective: nn.Module, optimizer: torch.optim.Optimizer, device: torch.device) -> nn.Module:
    """Shard in place, and point `optimizer` at the slices. Accelerate's own wrapper refuses CPUs."""
    names = {weight: name for name, weight in objective.named_parameters()}
    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    for path, module in objective.named_modules():
        if isinstance(module, Projection) and not path.endswith("head"):  # The head may be the embedding.
            fully_shard(module, mesh=mesh)
    fully_shard(objective, mesh=mesh)
    for group in optimizer.param_groups:
        slices = [objective.get_parameter(names[weight]) for weight in group["params"]]
        for weight, part in zip(group["params"], slices, strict=True):
            if state := optimizer.state.pop(weight, None):
                optimizer.state[part] = {
                    key: value.to(device) if isinstance(value, Tensor) else value
                    for key, value in state.items()
                }
        group["params"] = slices
    return objective


def whole(x: Tensor) -> Tensor:
    """If `x` is sharded, all processes must call this together."""
    return x.full_tensor() if isinstance(x, DTensor) else x


def shard_like(x: Tensor, pattern: Tensor) -> Tensor:
    if isinstance(pattern, DTensor):
        return distribute_tensor(x, pattern.device_mesh, pattern.placements, src_data_rank=None)
    return x


def gather_weights(module: nn.Module, keep: bool) -> dict[str, Tensor]:
    """The whole state on the CPU. All processes call this together, and only one needs to `keep` it."""
    weights, gathered = {}, dict[Tensor, Tensor]()
    for name, weight in module.state_dict(keep_vars=True).items():
        if weight not in gathered:  # A tied weight stays one tensor.
            full = whole(weight.detach())
            gathered[weight] = full.cpu() if keep else torch.empty(0)
        weights[name] = gathered[weight]
    return weights
