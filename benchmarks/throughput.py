"""Images a second in training: Stoker through its server, its peers, and the bare tuned step on a fixed batch.

    python -m benchmarks.throughput [--fashion FOLDER] [--flowers FOLDER]

--fashion is Fashion-MNIST as `python -m benchmarks.fashion FOLDER` writes it, for LeNet. --flowers is any few hundred
photos in class folders, for ResNet-18 at 224 px. It needs Lightning and Ignite, and exits with 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.peers import PEERS, Work
from benchmarks.race import Child, Contender, Entries, Served, race
from benchmarks.turns import judge, ratio
from benchmarks.user_lab import UserLab, user_lab

BARE, BAREST, TUNED = "bare tuned step", "the same with Stoker's allocator", "plain loop, tuned by hand"


def as_stoker_would(lab: UserLab, work: Work, **settings: Any) -> tuple[Work, Callable[[], Contender]]:
    """The work in the precision that Stoker chooses for it, and Stoker's entry."""
    chosen = lab.train(**work.spec(), steps=1, validate_every="never")
    counts = lab.client.data_show(chosen["dataset"])["counts"]
    entry = partial(Served, lab, sum(counts["train"].values()), **work.spec(), **settings)
    return work._replace(precision=chosen["spec"]["precision"]), entry


def with_best_workers(work: Work, warm_up: int, seconds: float) -> Work:
    options = {f"plain loop, {count} loader workers": work._replace(workers=count) for count in peers.worker_counts()}
    rates = race({name: _entry("plain loop", each) for name, each in options.items()}, warm_up, 1, seconds)
    return options[max(rates, key=rates.__getitem__)]


def peer_entries(work: Work) -> Entries:
    return {**{name: _entry(name, work) for name in PEERS}, TUNED: _entry("plain loop", work._replace(tuned=True))}


def bare_entry(work: Work, **options: Any) -> Callable[[], Contender]:
    return partial(Child, partial(peers.train_bare, work, **options))


def _entry(name: str, work: Work) -> Callable[[], Contender]:
    return partial(Child, partial(peers.train_as, name, work))


def compare(work: Work, warm_up: int, rounds: int, seconds: float, times_peers: float) -> bool:
    with user_lab() as lab:
        work, stoker = as_stoker_would(lab, work, checkpoint_every="1 epoch")
        print(work.title, flush=True)
        work = with_best_workers(work, warm_up, seconds)
        limits = {BARE: bare_entry(work), BAREST: bare_entry(work, keeps_memory=True)}
        rates = race({"Stoker": stoker, **limits, **peer_entries(work)}, warm_up, rounds, seconds)
    print(f"  Times the {TUNED}: {ratio(rates['Stoker'], rates[TUNED]):.2f}")
    print(f"  Share of the {BARE}: {ratio(rates['Stoker'], rates[BARE]):.2f}")
    print(f"  That step against the best peer: {min(ratio(rates[BAREST], rates[name]) for name in PEERS):.2f}")
    is_ahead = judge(
        "Times the best peer", min(ratio(rates["Stoker"], rates[name]) for name in PEERS), least=times_peers
    )
    return judge("With Stoker's allocator", ratio(rates["Stoker"], rates[BAREST]), least=0.95) and is_ahead


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fashion", type=Path)
    parser.add_argument("--flowers", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each contender in a round")
    options = parser.parse_args()
    if not (options.fashion or options.flowers):
        parser.error("give --fashion, --flowers or both")
    # Once, and not in each fork.
    import ignite.engine  # noqa: F401
    import lightning  # noqa: F401

    met = []
    if options.fashion:
        work = Work(str(options.fashion.resolve()), "lenet", 28, 1, 64)
        met.append(compare(work, 20, options.rounds, options.seconds, times_peers=3.5))
    if options.flowers:
        work = Work(str(options.flowers.resolve()), "resnet18", 224, 3, 16)
        met.append(compare(work, 3, options.rounds, options.seconds, times_peers=1))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
