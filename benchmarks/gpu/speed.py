"""The parts that time Stoker. Contenders have the GPU to themselves, one after another."""

from collections.abc import Callable
from contextlib import closing
from functools import cache, partial
from importlib.util import find_spec

from benchmarks.gpu.bench import Bench, notices, speeds
from benchmarks.gpu.checks import Check
from benchmarks.gpu.images import draw_images
from benchmarks.peers import Work, train_as, train_bare, worker_counts
from benchmarks.race import Child, Served, Tick, alone
from benchmarks.turns import ratio

_ROUNDS = 3
_PLAIN = "plain loop"
# A small folder must not charge a peer for the pause at each epoch's end.
_PASSES = 100


class Contest:
    """Stoker's speed at some work, which is measured at once, and the speeds that it is held against."""

    def __init__(self, bench: Bench, work: Work, images: int) -> None:
        self._bench = bench
        # Far more often than by default, so that every measurement pays for one.
        saving = {"checkpoint_every": f"{max(1, _ROUNDS * bench.sizes.round_seconds)} seconds", "max_restarts": 0}
        with closing(Served(bench.lab, images, **work.spec(), **saving)) as served:
            self._rates = alone(served, bench.sizes.warm_up_steps, _ROUNDS, bench.sizes.round_seconds)
            self._run = bench.client.show(served.run)
        self._work = work._replace(precision=self._run["spec"]["precision"], passes=_PASSES)

    def against_bare(self, check: Check, least: float) -> None:
        """The same network on one batch that is already in place, compiled into CUDA graphs."""
        bare = self._measure(check, "bare", partial(train_bare, self._work, compile_mode="reduce-overhead"))
        self._judge(check, bare, least)

    def against_peers(self, check: Check, least: float, others: tuple[str, ...] = ()) -> None:
        """The fastest of a plain loop and the `others`, with the number of loader workers that suits the loop best."""

        def measure(name: str, workers: int) -> list[float]:
            train = partial(train_as, name, self._work._replace(workers=workers))
            return self._measure(check, f"{name} with {workers} loader workers", train)

        # Without workers, the GPU would wait while each batch is decoded.
        plain = {count: measure(_PLAIN, count) for count in worker_counts() if count}
        best = max(plain, key=lambda count: sum(plain[count]))
        self._judge(check, max([plain[best], *(measure(name, best) for name in others)], key=sum), least)

    def _measure(self, check: Check, name: str, train: Callable[[Tick], None]) -> list[float]:
        # Not forked, since some import may have started CUDA, which a forked child then cannot use.
        with closing(Child(train, "spawn")) as child:
            rates = alone(child, self._bench.sizes.warm_up_steps, _ROUNDS, self._bench.sizes.round_seconds)
        check.figures.append(speeds(name, rates))
        return rates

    def _judge(self, check: Check, others: list[float], least: float) -> None:
        check.figures += [speeds(f"Stoker, {self._work.title}", self._rates), *notices(self._run)]
        if diagnosis := self._run["diagnosis"]:
            check.figures.append(diagnosis["evidence"])
        self._bench.judge(check, ratio(self._rates, others), least)


def large(bench: Bench) -> None:
    sizes = bench.sizes
    photos = draw_images(bench.folder / "photos", sizes.photos, sizes.photo_size)
    work = Work(photos, bench.network("resnet50"), sizes.photo_side, 3, sizes.photo_batch_size, device=bench.device)
    contest = cache(lambda: Contest(bench, work, sizes.photos))
    with bench.check("ResNet-50 at 224 px reaches 95% of the bare compiled step") as check:
        contest().against_bare(check, 0.95)
    with bench.check("It reaches twice a plain ImageFolder loop") as check:
        contest().against_peers(check, 2)


def small(bench: Bench) -> None:
    work = Work(bench.small_images, "convnet", 32, 3, bench.sizes.batch_size, device=bench.device)
    with bench.check("The default network for 32 px reaches ten times a plain ImageFolder loop") as check:
        Contest(bench, work, bench.sizes.small_images).against_peers(check, 10)
    with bench.check("ResNet-18 at 32 px reaches 90% of the bare compiled step") as check:
        work = work._replace(network=bench.network("resnet18"))
        Contest(bench, work, bench.sizes.small_images).against_bare(check, 0.9)


def peers(bench: Bench) -> None:
    with bench.check("LeNet on grey 28 px images reaches five times the best of the installed peers") as check:
        grey = draw_images(bench.folder / "grey", bench.sizes.small_images, (28, 28), "L")
        contest = Contest(bench, Work(grey, "lenet", 28, 1, 64, device=bench.device), bench.sizes.small_images)
        contest.against_peers(check, 5, tuple(name for name in ("Ignite", "Lightning") if find_spec(name.lower())))
