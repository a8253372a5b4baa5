"""An Ignite loop with one added call: `stoker run -- python train.py`, or `python train.py`."""

import torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.metrics import Accuracy, Loss
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from stoker.integrations.ignite import setup_common_training_handlers

EPOCHS = 4

torch.manual_seed(1)
points = torch.randn(800, 2)
is_outside_circle = (points.norm(dim=1) > 1.2).long()
train_loader = DataLoader(TensorDataset(points[:640], is_outside_circle[:640]), batch_size=32, shuffle=True)
val_loader = DataLoader(TensorDataset(points[640:], is_outside_circle[640:]), batch_size=160)

model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(train_loader))
trainer = create_supervised_trainer(model, optimizer, nn.CrossEntropyLoss())
evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy(), "loss": Loss(nn.CrossEntropyLoss())})
trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: evaluator.run(val_loader))

run = setup_common_training_handlers(
    trainer,
    to_save={"model": model, "optimizer": optimizer},
    lr_scheduler=scheduler,
    evaluators={"val": evaluator},
    log_every_iters=10,
)
trainer.run(train_loader, max_epochs=EPOCHS)
torch.save(model.state_dict(), run.output / "model.pt")
