"""A Lightning script with a callback and a logger added: `stoker run -- python train.py`, or `python train.py`."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from stoker.integrations.lightning import StokerCallback, StokerLogger


class Circle(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch):
        scores = self.layers(batch[0])
        self.log("val_loss", nn.functional.cross_entropy(scores, batch[1]))
        self.log("val_accuracy", (scores.argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), lr=0.03)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)]


lightning.seed_everything(1)
points = torch.randn(800, 2)
is_outside_circle = (points.norm(dim=1) > 1.2).long()
train_loader = DataLoader(TensorDataset(points[:640], is_outside_circle[:640]), batch_size=32, shuffle=True)
val_loader = DataLoader(TensorDataset(points[640:], is_outside_circle[640:]), batch_size=160)

model, logger = Circle(), StokerLogger()
trainer = lightning.Trainer(
    max_epochs=4, log_every_n_steps=1, enable_checkpointing=False, callbacks=[StokerCallback()], logger=logger
)
trainer.fit(model, train_loader, val_loader)
torch.save(model.state_dict(), logger.run.output / "model.pt")
