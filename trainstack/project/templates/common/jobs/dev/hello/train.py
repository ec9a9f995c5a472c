"""Fits a line on all ranks together, and goes on from its checkpoint after a restart."""

import os
from pathlib import Path

import torch
import torch.distributed as dist

device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
checkpoint = Path(os.environ["TRAINSTACK_OUTPUT"], "checkpoint.pt")

model, done = torch.nn.Linear(1, 1).to(device), 0
if checkpoint.exists():
    weights, done = torch.load(checkpoint, map_location=device)
    model.load_state_dict(weights)
parallel = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(parallel.parameters(), lr=0.01)

for step in range(done + 1, 501):
    x = torch.randn(64, 1, device=device)
    loss = (parallel(x) - (3 * x + 1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 100 == 0 and dist.get_rank() == 0:
        torch.save((model.state_dict(), step), checkpoint.with_suffix(".part"))
        checkpoint.with_suffix(".part").replace(checkpoint)
        print(f"step {step} on {dist.get_world_size()} ranks: loss {loss.item():.6f}", flush=True)

dist.destroy_process_group()
