"""Why a run waits or is refused, in a user's words."""

from collections import Counter
from collections.abc import Sequence

from stoker.policy.fit import Need, could_hold, matching, suitable
from stoker.policy.model import Gpu, Machine, Request
from stoker.policy.node import Kind, Node, Offer
from stoker.runtime.errors import did_you_mean

_MOST_LISTED = 3


def refusal(request: Request, machines: Sequence[Machine]) -> str | None:
    """Why a request can never be met, or None. Busy, drained and lost GPUs count, since they can come back."""
    if request.machine is not None:
        names = [machine.name for machine in machines]
        if request.machine not in names:
            hint = did_you_mean(request.machine, names) or f" The machines are {_listed(names)}."
            return f"resources.machine: no machine is named '{request.machine}'.{hint}"
        machines = [machine for machine in machines if machine.name == request.machine]
    if not machines:
        return "No machine has joined this server, so nothing can run."
    if problem := _gpu_problem(request, machines):
        return problem
    if fitting := [machine.name for machine in machines if could_hold(request, machine)]:
        if len(fitting) >= request.machines:
            return None
        able = f"only {_listed(fitting)} can give {_wanted(request)}"
        return f"resources.machines: asked for {request.machines}, but {able}. Ask for fewer."
    enough = [machine for machine in machines if len(suitable(request, machine)) >= request.gpu_count]
    largest = max(enough, key=lambda machine: machine.cores)
    if (request.cpus or 1) <= largest.cores:
        largest = max((each for each in enough if (request.cpus or 1) <= each.cores), key=lambda each: each.memory or 0)
        return (
            f"resources.memory: asked for {_size(request.memory)}, but {largest.name} has "
            f"{_size(largest.memory or 0)}. Ask for less."
        )
    return (
        f"resources.cpus: asked for {request.cpus}, but {largest.name} has {_count(largest.cores, 'core')}. "
        f"Ask for {largest.cores} or fewer."
    )


def _gpu_problem(request: Request, machines: Sequence[Machine]) -> str | None:
    if not request.gpu_count:
        return None
    largest = max(machines, key=lambda machine: len(machine.gpus))
    if not largest.gpus and (broken := next((machine for machine in machines if machine.fault), None)):
        return (
            f"resources.gpus: the GPUs of {broken.name} cannot be used. {broken.fault} "
            "To run on the CPU meanwhile, give resources.gpus=0."
        )
    if not largest.gpus:
        return f"resources.gpus: asked for {_gpus(request)}, but no GPU was found. Use resources.gpus=0 to run on CPU."
    for name in () if isinstance(request.gpus, int) else request.gpus:
        found = [gpu for machine in machines for gpu in matching(name, machine)]
        if not found:
            known = _listed([f"{gpu.index} ({gpu.uuid})" for gpu in largest.gpus], most=16)
            return f"resources.gpus: there is no GPU {name}. {largest.name} has {known}."
        if isinstance(name, int) and all(len(matching(name, machine)) != 1 for machine in machines):
            instances = _listed([gpu.uuid for gpu in found], most=7)
            return f"resources.gpus: GPU {name} is split with MIG. Ask for 1 GPU, or name one of {instances}."
        if isinstance(name, str) and len(found) > 1:
            return f"resources.gpus: '{name}' matches {_listed([gpu.uuid for gpu in found])}. Give more of the UUID."
    if any(len(suitable(request, machine)) >= request.gpu_count for machine in machines):
        return None
    whole = [suitable(Request(request.gpus, machines=request.machines), machine) for machine in machines]
    sizes = [sorted(gpu.memory or 2**63 for gpu in gpus) for gpus in whole if len(gpus) >= request.gpu_count]
    if sizes and request.gpu_memory:
        most = max(size[-request.gpu_count] for size in sizes)
        return (
            f"resources.gpu_memory: asked for {_size(request.gpu_memory)} on {_gpus(request)}, but the most on offer "
            f"is {_size(most)}. Ask for less, or leave it out to take whole GPUs."
        )
    if isinstance(request.gpus, int) and len(largest.gpus) >= request.gpus:
        count = sum(not gpu.is_instance for gpu in largest.gpus)
        return (
            f"resources.gpus: asked for {request.gpus * request.machines}, but a run cannot join MIG instances, and "
            f"{largest.name} has {_count(count, 'whole GPU')}. Ask for {f'{count} or fewer' if count > 1 else 1}."
        )
    if isinstance(request.gpus, int):
        return (
            f"resources.gpus: asked for {request.gpus}, but a run stays on one machine, and {largest.name} has "
            f"{_count(len(largest.gpus), 'GPU')}. Ask for {len(largest.gpus)} or fewer"
            f"{', and span machines with resources.machines' if len(machines) > 1 else ''}."
        )
    return f"resources.gpus: expected different GPUs of one machine, but found {list(request.gpus)}."


def unavailable(request: Request, machines: Sequence[Machine]) -> str:
    """For a run that no run of ours is keeping out."""
    if refused := refusal(request, machines):
        return refused
    causes: list[str] = []
    hint = ""
    for machine in machines:
        if could_hold(request, machine):
            place = f" on {machine.name}" if len(machines) > 1 else ""
            closed = [gpu for gpu in suitable(request, machine) if not gpu.usable_by(request)]
            gpus = [f"{_name(gpu)}{place} is {_state(gpu)}" for gpu in closed]
            causes += [f"{machine.name} is drained"] if machine.drained else gpus
            for gpu in closed:
                if gpu.doubtful and not (gpu.drained or machine.drained):
                    name = gpu.uuid if gpu.is_instance or place else gpu.index
                    hint = f" If that is only a desktop, submit with resources.gpus=[{name}]."
    return f"Waiting for {_wanted(request)}: {_listed(causes)}.{hint}"


def offered(request: Request, node: Node, offer: Offer) -> str:
    if offer.kind is Kind.CLAIM:
        wanted = _wanted(request)
        if offer.gpus and offer.cpus:
            wanted = f"{_count(offer.cpus, 'CPU slot')} and {wanted}"
        return f"Waiting for {wanted} on {node.machine.name}; what comes free is kept for this run."
    same_kind = [run for run in node.leaving if bool(run.gpus) == bool(offer.gpus)]
    leaving = [run for run in same_kind if set(run.gpus) & set(offer.gpus)] or same_kind or node.leaving
    return f"Waiting for {_listed([f'run {run.id}' for run in leaving])} to stop."


def spanning(request: Request) -> str:
    return f"Waiting for {_wanted(request)} on each of {request.machines} machines; what is free is kept for this run."


def crowded_out(request: Request, places: Sequence[tuple[Node, Need]], machines: Sequence[Machine]) -> str:
    """For a run that could start if our other runs, and those ahead of it in line, were gone."""
    for node, need in places:
        if node.claims and (room := need.room(node.tenants, ())):
            claims = [claim for claim in node.claims if bool(claim.gpus) == bool(room.gpus)]
            if need.lacks_memory(node.tenants, node.claims):
                claims = [claim for claim in node.claims if claim.run.request.memory]
            if claims:
                ahead = next((claim for claim in claims if set(claim.gpus) & set(room.gpus)), claims[0]).run.id
                return f"Waiting for {_wanted(request)}: what is free is kept for run {ahead}, which is ahead in line."
    if with_gpus := [
        (node, need) for node, need in places if len(need.free_gpus(node.tenants, ())) >= request.gpu_count
    ]:
        if all(need.lacks_memory(node.tenants, ()) for node, need in with_gpus):
            return f"Waiting for {_size(request.memory)} of memory, which other runs hold."
        return f"Waiting for {_count(request.cpus or 1, 'CPU slot')}, which other runs hold."
    gpus = [
        (gpu, machine) for machine in machines if could_hold(request, machine) for gpu in suitable(request, machine)
    ]
    states = Counter(
        "drained" if machine.drained else _state(gpu)
        for gpu, machine in gpus
        if machine.drained or not gpu.usable_by(request)
    )
    notes = [f"{_count(count, 'other')} {'is' if count == 1 else 'are'} {state}" for state, count in states.items()]
    return "; ".join([f"Waiting for {_wanted(request)}, which other runs hold", *notes]) + "."


def _state(gpu: Gpu) -> str:
    if gpu.lost or gpu.hung:
        return "hung" if gpu.hung else "lost"
    return "drained" if gpu.drained else "in use by another program"


def _name(gpu: Gpu) -> str:
    return f"{gpu.uuid[:12]} of GPU {gpu.index}" if gpu.is_instance else f"GPU {gpu.index}"


def _wanted(request: Request) -> str:
    memory = f" and {_size(request.memory)} of memory" if request.memory else ""
    if not request.gpu_count:
        return _count(request.cpus or 1, "CPU slot") + memory
    return (f"{_size(request.gpu_memory)} on {_gpus(request)}" if request.gpu_memory else _gpus(request)) + memory


def _gpus(request: Request) -> str:
    if isinstance(request.gpus, int):
        return _count(request.gpus, "GPU")
    return _listed([f"GPU {name}" if isinstance(name, int) else name for name in request.gpus])


def _size(size: int) -> str:
    return f"{size / 2**30:.4g} GiB"


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _listed(items: Sequence[str], most: int = _MOST_LISTED) -> str:
    if len(items) > most:
        items = [*items[:most], f"{len(items) - most} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
