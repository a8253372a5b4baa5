"""Contenders that take turns, and the lines that they print."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

# For each contender, its figure in each round.
Results = dict[str, list[float]]


def take_turns(contenders: Mapping[str, Callable[[], float]], rounds: int, unit: str) -> Results:
    """The order is reversed every other round, so that drift favours nobody."""
    results: Results = {name: [] for name in contenders}
    for number in range(rounds):
        for name in reversed(contenders) if number % 2 else contenders:
            results[name].append(contenders[name]())
    return report(results, unit)


def report(results: Results, unit: str) -> Results:
    for name, values in results.items():
        print(f"  {name:36}{_shown(median(values)):>8} {unit}  ({', '.join(map(_shown, values))})", flush=True)
    return results


def ratio(values: Sequence[float], others: Sequence[float]) -> float:
    """The median of the rounds' own ratios, from which the machine's drift has cancelled."""
    return median(value / other for value, other in zip(values, others, strict=True))


def judge(what: str, value: float, *, least: float | None = None, most: float | None = None) -> bool:
    is_met = (least is None or value >= least) and (most is None or value <= most)
    target = f"at least {least:g}" if least is not None else f"at most {most:g}"
    print(f"  {what}: {value:.2f}. Target {target}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def _shown(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
