import json
import math
import subprocess
import sys

import pytest
import torch
from ignite.engine import Engine, Events, create_supervised_trainer
from ignite.handlers import PiecewiseLinear

import stoker
from stoker.integrations.ignite import setup_common_training_handlers
from tests.integrations.frameworks import pausing
from tests.simulated_gpu import GIB, Fault, SimulatedGpus


def test_the_example_resumes_exactly(new_lab):
    run, alone = pausing.check_example(lab := new_lab(), "ignite", pause_at=[27, 60])
    assert run["summary"]["val/accuracy"] > 0.9
    assert lab.curves(run["id"])["train/lr"][0] == list(range(1, 81))
    for each in (run, alone):
        assert pausing.phases(lab, each) == {("validation", None), *(("epoch", number) for number in range(1, 5))}


def train(
    workers=0, own_generator=False, persistent=False, epoch_length=None, ignite_schedule=False, epochs=3, **options
):
    torch.manual_seed(1)
    model = pausing.small_network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    trainer = create_supervised_trainer(model, optimizer, torch.nn.CrossEntropyLoss())
    each_epoch = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    to_save = {"trainer": trainer, "model": model, "optimizer": optimizer, "each_epoch": each_epoch}
    if ignite_schedule:
        options["lr_scheduler"] = PiecewiseLinear(optimizer, "lr", [(0, 0.1), (12, 0.0)])
    setup_common_training_handlers(trainer, to_save=to_save, with_pbars=False, clear_cuda_cache=True, **options)
    trainer.add_event_handler(Events.EPOCH_STARTED, lambda: each_epoch.step())
    trainer.run(
        pausing.shuffled_loader(workers, own_generator, persistent), max_epochs=epochs, epoch_length=epoch_length
    )
    return model.state_dict().values()


@pytest.mark.filterwarnings("ignore:.*lr_scheduler.step")
@pytest.mark.parametrize(
    "options", [{}, {"workers": 1}, {"own_generator": True}, {"epoch_length": 3}, {"ignite_schedule": True}], ids=str
)
def test_a_pause_at_any_step_changes_nothing(options):
    expected, alone = pausing.undisturbed(lambda: train(**options))
    weights, run = pausing.paused_at_every_step(lambda: train(**options))
    assert run.attempt.number == run.step == alone.step
    assert pausing.largest_difference(weights, expected) == 0
    assert pausing.points(run, "train/loss") == pausing.points(alone, "train/loss")


@pytest.mark.filterwarnings("ignore:.*lr_scheduler.step")
def test_it_saves_at_intervals_and_a_finished_run_does_not_train_again():
    expected, run = pausing.undisturbed(lambda: train(save_every_iters=5))
    assert [checkpoint.mark.step for checkpoint in run.checkpoints.listed()] == [10, 12]
    with stoker.init(resume=run.id):
        assert pausing.largest_difference(train(), expected) == 0
    assert len(pausing.points(run, "train/loss")) == 12


@pytest.mark.filterwarnings("ignore:.*lr_scheduler.step")
def test_more_epochs_lengthen_a_finished_run():
    assert pausing.check_lengthening(train) == 0


def test_nan_fails_the_run_before_anything_is_saved():
    trainer, saves = Engine(lambda engine, _: math.nan if engine.state.iteration == 4 else 1.0), []
    run = setup_common_training_handlers(trainer, to_save={}, save_every_iters=1, with_pbars=False)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: saves.append(trainer.state.iteration))
    with pytest.raises(stoker.StokerError, match=r"NaN or infinity .* at step 4"):
        trainer.run(epoch_length=10)
    assert (saves, run.checkpoints.listed()[-1].mark.step) == ([1, 2, 3], 3)


def test_two_ranks_stop_together_and_resume_exactly(lab):
    source = """
        import torch, torch.distributed as dist
        from ignite.engine import Events, create_supervised_trainer
        from stoker.integrations.ignite import setup_common_training_handlers

        dist.init_process_group("gloo")
        torch.manual_seed(1)
        data = torch.utils.data.TensorDataset(torch.randn(32, 2), torch.randn(32, 1))
        model = torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(2, 1))
        model = torch.nn.parallel.DistributedDataParallel(model)
        torch.manual_seed(dist.get_rank())
        optimizer, sampler = torch.optim.Adam(model.parameters(), 0.1), torch.utils.data.DistributedSampler(data)
        trainer = create_supervised_trainer(model, optimizer, torch.nn.MSELoss())
        run = setup_common_training_handlers(trainer, to_save={"m": model, "o": optimizer}, train_sampler=sampler)
        orders = set()
        trainer.on(Events.EPOCH_COMPLETED)(lambda: orders.add(tuple(sampler)))
        trainer.run(torch.utils.data.DataLoader(data, 4, sampler=sampler), max_epochs=3)
        assert len(orders) > 1
        if dist.get_rank() == 0:
            torch.save(model.state_dict(), run.output / "model.pt")
        dist.barrier()
        dist.destroy_process_group()
    """
    lab.write("train.py", source)
    assert pausing.difference_on_two_ranks(lab, pause_at=6) == 0


def test_gpu_info_has_ignites_names_and_leaves_out_what_is_unknown(tmp_path):
    gpus = SimulatedGpus(tmp_path, count=2, memory=20 * GIB)
    gpus.set(0, utilization=73, memory_used=5 * GIB)
    gpus.set(1, utilization=Fault.NOT_SUPPORTED, memory_used=10 * GIB)
    source = """if True:
        import json
        from ignite.engine import Engine, Events
        from stoker.integrations.ignite import GpuInfo, setup_common_training_handlers

        trainer, seen = Engine(lambda *_: 1.0), []
        GpuInfo().attach(trainer, name="board", event_name=Events.EPOCH_COMPLETED)
        setup_common_training_handlers(trainer, to_save={}, output_names=[], with_gpu_stats=True, log_every_iters=2)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.append(dict(trainer.state.metrics)))
        trainer.run(range(2))
        print(json.dumps([*seen, trainer.state.metrics["board:0 util(%)"]]))
    """
    output = subprocess.run([sys.executable, "-c", source], env=gpus.env, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(output) == [{}, {"gpu:0 mem(%)": 25, "gpu:0 util(%)": 73, "gpu:1 mem(%)": 50}, 73]
