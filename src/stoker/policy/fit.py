"""Whether a request fits on one machine beside the runs that are there.

GPUs and memory are never overbooked, but cores may be, so that neither kind of run can shut the other out:

- A GPU run that asks for no more than its GPUs' even share of the cores never waits for cores.
- GPU runs that ask for more wait only for each other.
- A CPU run waits for free cores, but one can always go beside the GPU runs.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stoker.policy.model import Gpu, Machine, Request, Running, Waiting

# A process takes memory on a GPU before it computes anything, so a tiny request must not admit thousands.
SMALLEST_SHARE = 256 * 2**20


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """What is kept for a run that does not fit yet, so that smaller ones cannot starve it."""

    run: Waiting
    gpus: tuple[str, ...]
    cpus: int
    ready: float
    """When time limits will have made room for it; infinite if they do not say."""


@dataclass(frozen=True, slots=True)
class Room:
    gpus: tuple[str, ...]
    """Every GPU that would do, best first. Named GPUs keep the order in which they were named."""
    cpus: int


def matching(name: int | str, machine: Machine) -> list[Gpu]:
    if isinstance(name, int):
        return [gpu for gpu in machine.gpus if gpu.index == name]
    return [gpu for gpu in machine.gpus if gpu.uuid.startswith(name)]


def suitable(request: Request, machine: Machine) -> list[Gpu]:
    """The GPUs that a request could take if they were free and well."""
    if isinstance(request.gpus, int):
        # NCCL does not join MIG instances, so a run would use only one of them.
        is_alone = request.gpus == request.machines == 1
        gpus = [gpu for gpu in machine.gpus if is_alone or not gpu.is_instance] if request.gpus else []
    else:
        matches = [matching(name, machine) for name in request.gpus]
        gpus = list(dict.fromkeys(found[0] for found in matches if len(found) == 1))
    return [gpu for gpu in gpus if gpu.memory is None or gpu.memory >= (request.gpu_memory or 0)]


def could_hold(request: Request, machine: Machine) -> bool:
    return (
        request.machine in (None, machine.name)
        and (request.cpus or 1) <= machine.cores
        and request.memory <= (machine.memory or request.memory)
        and len(suitable(request, machine)) >= request.gpu_count
    )


def core_share(machine: Machine, gpus: int, gpu_memory: int | None) -> int:
    """The cores that come with some GPUs, or with a part of them."""
    if not gpus or not machine.gpus:
        return 0
    size = max(gpu.memory or 0 for gpu in machine.gpus)
    part = min(1, gpu_memory / size) if gpu_memory and size else 1
    return max(1, int(machine.cores * gpus * part / len(machine.gpus)))


@dataclass(frozen=True, slots=True, eq=False)
class Need:
    """A request as it applies to one machine."""

    request: Request
    machine: Machine
    gpus: tuple[Gpu, ...]
    share: int
    is_mixed: bool
    """Whether `gpus` are of several models."""

    @classmethod
    def on(cls, machine: Machine, request: Request) -> "Need | None":
        """None if the request could not start there even with none of our runs in its way."""
        if machine.drained or not could_hold(request, machine):
            return None
        usable = tuple(gpu for gpu in suitable(request, machine) if gpu.usable_by(request))
        if len(usable) < request.gpu_count:
            return None
        if isinstance(request.gpus, int):
            usable = tuple(sorted(usable, key=lambda gpu: gpu.late))
        share = core_share(machine, request.gpu_count, request.gpu_memory)
        return cls(request, machine, usable, share, len({gpu.model for gpu in usable}) > 1)

    @property
    def contested_cpus(self) -> int:
        """The slots that it may have to wait for."""
        cpus = self.request.cpus or 1
        return cpus if cpus > self.share else 0

    def pick(self, uuids: Sequence[str]) -> tuple[str, ...]:
        """The first of `uuids` that are enough, and of one model if they can be: ranks step at the slowest's pace."""
        count = self.request.gpu_count
        if not self.is_mixed or not isinstance(self.request.gpus, int):
            return tuple(uuids[:count])
        by_model: dict[str | None, list[str]] = {self.request.model: []} if self.request.model else {}
        for uuid in uuids:
            by_model.setdefault(self.model_of([uuid]), []).append(uuid)
        return tuple(next((like for like in by_model.values() if len(like) >= count), uuids)[:count])

    def model_of(self, uuids: Collection[str]) -> str | None:
        """None where they differ."""
        models = {gpu.model for gpu in self.gpus if gpu.uuid in uuids}
        return models.pop() if len(models) == 1 else None

    def room(self, tenants: Sequence[Running], claims: Sequence[Claim]) -> Room | None:
        gpus = self.free_gpus(tenants, claims)
        if len(gpus) < self.request.gpu_count or self.lacks_memory(tenants, claims):
            return None
        cpus = self._cpus(tenants, claims)
        return Room(gpus, cpus) if cpus else None

    def lacks_memory(self, tenants: Sequence[Running], claims: Sequence[Claim]) -> bool:
        if not (self.request.memory and self.machine.memory):
            return False
        booked = sum(run.memory for run in tenants) + sum(claim.run.request.memory for claim in claims)
        return booked + self.request.memory > self.machine.memory

    def free_gpus(self, tenants: Sequence[Running], claims: Sequence[Claim]) -> tuple[str, ...]:
        wanted = self.request.gpu_memory
        taken = {uuid for claim in claims for uuid in claim.gpus}
        booked: dict[str, int] = {}
        for tenant in tenants:
            if wanted and tenant.gpu_memory:
                for uuid in tenant.gpus:
                    booked[uuid] = booked.get(uuid, 0) + max(tenant.gpu_memory, SMALLEST_SHARE)
            else:
                taken.update(tenant.gpus)
        free = [gpu for gpu in self.gpus if gpu.uuid not in taken]
        if wanted and booked:
            wanted = max(wanted, SMALLEST_SHARE)
            free = [gpu for gpu in free if gpu.uuid not in booked or booked[gpu.uuid] + wanted <= (gpu.memory or 0)]
            if isinstance(self.request.gpus, int):
                # Filling the fullest GPU first leaves whole GPUs for runs that need them.
                free.sort(key=lambda gpu: -booked.get(gpu.uuid, 0))
        return tuple([gpu.uuid for gpu in free])

    def _cpus(self, tenants: Sequence[Running], claims: Sequence[Claim]) -> int:
        """The slots that it would get, or 0."""
        machine = self.machine
        if self.gpus and not self.contested_cpus:
            return self.request.cpus or self.share
        kept = sum(claim.cpus for claim in claims if bool(claim.gpus) == bool(self.gpus))
        if self.gpus:
            rivals = [run for run in tenants if run.cpus > core_share(machine, len(run.gpus), run.gpu_memory) > 0]
            free = machine.cores - kept - sum(run.cpus for run in rivals)
            return self.contested_cpus if self.contested_cpus <= free else 0
        free = machine.cores - kept - sum(run.cpus for run in tenants)
        cpus = self.request.cpus or max(1, free)
        return cpus if cpus <= free or (not kept and all(run.gpus for run in tenants)) else 0
