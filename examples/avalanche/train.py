"""Continual learning with Avalanche: `stoker run -- python train.py`, or `python train.py`.

Four clouds of points are learned two at a time, with a replay buffer against forgetting.
"""

import torch
from avalanche.benchmarks import nc_benchmark
from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
from avalanche.models import SimpleMLP
from avalanche.training import Naive
from avalanche.training.determinism.rng_manager import RNGManager
from avalanche.training.plugins import EvaluationPlugin, ReplayPlugin
from torch.utils.data import TensorDataset

from stoker.integrations.avalanche import StokerLogger, gpu_usage_metrics, resumable


def clouds(size):
    labels = torch.arange(size) % 4
    dataset = TensorDataset(4 * torch.eye(4)[labels] + torch.randn(size, 4), labels)
    dataset.targets = labels.tolist()
    return dataset


RNGManager.set_random_seeds(1)
benchmark = nc_benchmark(clouds(640), clouds(160), n_experiences=2, task_labels=False, shuffle=False)
model, logger = SimpleMLP(num_classes=4, input_size=4, hidden_size=32, drop_rate=0.1), StokerLogger()
evaluator = EvaluationPlugin(
    loss_metrics(minibatch=True),
    accuracy_metrics(epoch=True, experience=True, stream=True),
    gpu_usage_metrics(0, epoch=True, stream=True),
    loggers=[logger],
)
strategy = Naive(
    model=model,
    optimizer=torch.optim.Adam(model.parameters(), lr=0.01),
    train_mb_size=16,
    train_epochs=2,
    eval_mb_size=80,
    plugins=[ReplayPlugin(mem_size=64)],
    evaluator=evaluator,
    device="cuda" if torch.cuda.is_available() else "cpu",
)

for experience in resumable(strategy, benchmark.train_stream):
    strategy.train(experience)
    strategy.eval(benchmark.test_stream)
# After a resume the strategy holds the checkpoint's model, not the one made above.
torch.save(strategy.model.state_dict(), logger.run.output / "model.pt")
