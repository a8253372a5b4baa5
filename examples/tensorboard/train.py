"""A script that knows TensorBoard and nothing of Stoker. `stoker train spec.yaml` sweeps it."""

import argparse

import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
rate = parser.parse_args().lr

torch.manual_seed(1)
points = torch.randn(800, 2)
is_outside_circle = (points.norm(dim=1) > 1.2).long()
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=rate)

with SummaryWriter() as writer:
    for step in range(1, 101):
        batch = torch.randint(640, [32])
        loss = nn.functional.cross_entropy(model(points[batch]), is_outside_circle[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        writer.add_scalar("train/loss", loss.item(), step)
        if step % 20 == 0:
            loss = nn.functional.cross_entropy(model(points[640:]), is_outside_circle[640:])
            writer.add_scalar("val/loss", loss.item(), step)
