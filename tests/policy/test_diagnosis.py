import pytest

from stoker.policy.diagnosis import IDLE_SPAN, Settings, diagnose, is_idle

SETTINGS = Settings(loader_workers=2, batch_size=64, validate_every="1 epoch", checkpoint_every="5 minutes", cpus=8)


@pytest.mark.parametrize(
    ("phase", "setting", "words"),
    [
        ("data", "loader_workers", "loader_workers=4 (now 2)"),
        ("sync", "batch_size", "batch_size (now 64)"),
        ("validation", "validate_every", "validate_every (now 1 epoch)"),
        ("checkpoint", "checkpoint_every", "checkpoint_every (now 5 minutes)"),
    ],
)
def test_the_longest_phase_names_its_setting(phase, setting, words):
    verdict = diagnose("trial", {"compute": 1, phase: 9}, SETTINGS)
    assert (verdict.bottleneck, verdict.setting) == (phase, setting)
    assert verdict.evidence.startswith("90% of the time")
    assert words in verdict.advice
    assert "None" not in diagnose("trial", {phase: 9}, Settings()).advice


@pytest.mark.parametrize(("utilization", "setting"), [(None, None), (30, "batch_size"), (95, "precision")])
def test_advice_on_computing_depends_on_how_busy_the_gpu_is(utilization, setting):
    verdict = diagnose("data", {"compute": 9, "data": 1}, SETTINGS, utilization)
    assert (verdict.bottleneck, verdict.setting) == ("compute", setting)
    assert ("GPU utilization" in verdict.evidence) == (utilization is not None)


def test_a_large_overhead_gets_the_advice_even_when_computing_takes_longer():
    verdict = diagnose("data", {"compute": 6, "data": 4}, SETTINGS)
    assert (verdict.bottleneck, verdict.setting) == ("compute", "loader_workers")
    assert verdict.evidence == "60% of the time went on computing, and 40% on waiting for data."


def test_no_more_loaders_are_advised_than_there_are_cores():
    assert "loader_workers=3" in diagnose("data", {"data": 1}, Settings(loader_workers=2, cpus=3)).advice
    full = Settings(loader_workers=3, cpus=3)
    assert diagnose("data", {"data": 1}, full).setting == "resources.cpus"
    assert "augment" in diagnose("data", {"data": 1}, full).advice
    assert "augment" not in diagnose("trial", {"data": 1}, full).advice


def test_a_command_is_judged_by_utilization_or_not_at_all():
    verdicts = [diagnose("command", None, Settings(), utilization) for utilization in (95, 30, 0)]
    assert [(verdict.bottleneck, verdict.setting) for verdict in verdicts] == [
        ("compute", None),
        ("data", "resources.cpus"),
        ("data", "resources.gpus"),
    ]
    assert diagnose("command", None, Settings()) is None
    assert diagnose("trial", {"compute": 0}, SETTINGS) is None


@pytest.mark.parametrize(
    ("values", "idle"),
    [
        pytest.param([0] * 400, True, id="never used"),
        pytest.param([95] * 400 + [0] * 301, True, id="stalled"),
        pytest.param([0] * 390 + [100] + [0] * 9, True, id="one blip"),
        pytest.param([0] * 250, False, id="still starting"),
        pytest.param([0] * 370 + [95] * 30, False, id="working again"),
        pytest.param([None] * 400, False, id="unknown"),
        pytest.param([None] * 390 + [0] * 10, False, id="mostly unknown"),
        pytest.param([], False, id="no readings"),
    ],
)
def test_idleness(values, idle):
    step = IDLE_SPAN / 300
    assert is_idle([(step * i, value) for i, value in enumerate(values)], now=step * len(values)) is idle
