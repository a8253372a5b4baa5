"""From a run's or a job's spec and the hardware that it is given to what its supervisor starts."""

import getpass
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stoker.launch.plan import Plan
from stoker.launch.secret_store import Secrets
from stoker.launch.submitter import Submitter
from stoker.launch.workspace.view import is_under
from stoker.policy.queue import Start
from stoker.runtime.errors import StokerError
from stoker.runtime.files import read_json
from stoker.runtime.folders import RunFolder
from stoker.runtime.wandb_account import OTHERS_HOME
from stoker.spec.command import arguments, filled_in, placeholder_texts
from stoker.spec.deepspeed_launcher import split_gpu_count
from stoker.spec.extra_arguments import CHECKPOINT
from stoker.spec.run import Spec
from stoker.spec.units import parse_bytes, parse_seconds

_WORKER = ["-P", "-m", "stoker.worker"]


def plan_for(folder: RunFolder, start: Start, user: str) -> Plan:
    spec = Spec.parse(folder.read_record().spec)
    submission = read_json(folder.submission_file)
    variables = submission["environment"]
    python, submitter = spec.python or sys.executable, Submitter.read(folder)
    # Without the submitter's search paths, the server's Python may need the server's.
    needs = {"interpreter": python == sys.executable and "PATH" not in variables, "downloads": spec.kind == "data"}
    secrets = [Secrets.of_user(folder.home, user), Secrets.of_submission(folder.home, submitter.holder or folder.id)]
    secret_names = {name for each in secrets for name in each.read()}
    if lost := [name for name in submitter.secrets if name not in secret_names]:
        raise StokerError(f"a backup holds no secrets, and {lost[0]} is gone. Set it with `stoker secret set`")
    texts = placeholder_texts(spec.dump(), submitter.spellings)
    is_pythons_own_path = shutil.which("python", path=variables.get("PATH")) == python
    if spec.python and not is_pythons_own_path:
        variables["PATH"] = os.pathsep.join([str(Path(python).parent), variables.get("PATH", os.defpath)])

    def words(line: str) -> list[str]:
        plain, count = split_gpu_count(filled := arguments(line, texts))
        program, *rest = plain if count == len(start.gpus) else filled
        return [python if program in ("python", "python3") and not is_pythons_own_path else program, *rest]

    parallel = spec.parallelism
    root = submission["code"]["root"] if submission.get("is_here") else ""
    without_secrets = {
        name: each for name, each in (submitter.settings | variables).items() if name not in secret_names
    }
    account = {OTHERS_HOME: str(Path.home())} if spec.kind != "data" and user != getpass.getuser() else {}
    return Plan(
        arguments=words(spec.command) if spec.command else [python, *_WORKER],
        folder=root if is_under(root, spec.share or ()) else str(folder.code),
        environment=without_secrets | account | (spec.env or {}),
        inherits=[group for group, is_needed in needs.items() if is_needed],
        secrets=[str(each.path) for each in secrets],
        setup=words(spec.setup) if spec.setup else None,
        share=spec.share or [],
        machines=list(start.machines),
        gpus=list(start.gpus),
        ranks=parallel.ranks if parallel else None,
        elastic=bool(parallel and parallel.is_elastic),
        threads=max(1, start.cpus * len(start.machines) // (parallel.workers or 1)) if parallel else start.cpus,
        lend_stoker=spec.kind == "command",
        will_listen=spec.kind != "command",
        memory_limit=parse_bytes(spec.resources.memory) if spec.resources else None,
        stop_grace=parse_seconds(spec.stop_grace or "30 seconds"),
        resume_args=arguments(spec.resume_args, texts | {"checkpoint": CHECKPOINT}) if spec.resume_args else None,
        checkpoints=spec.checkpoints and filled_in(spec.checkpoints, texts),
        stop_signal=spec.stop_signal,
        hang_timeout=parse_seconds(spec.hang_timeout or ("never" if spec.command else "30 minutes")),
        tensorboard=spec.tensorboard,
    )


def plan_for_shell(folder: RunFolder, start: Start) -> Plan:
    spec = Spec.parse(folder.read_record().spec)
    return Plan(
        arguments=[],
        folder=str(folder.code),
        secrets=[str(Secrets.of_submission(folder.home, folder.id).path)],
        machines=list(start.machines),
        gpus=list(start.gpus),
        threads=start.cpus,
        memory_limit=parse_bytes(spec.resources.memory) if spec.resources else None,
        # Someone is waiting at the terminal, and the user has been warned.
        stop_grace=parse_seconds(spec.stop_grace or "5 seconds"),
        is_shell=True,
        time_limit=parse_seconds(spec.time_limit),
    )


def plan_for_job(folder: RunFolder, start: Start, user: str, checked: RunFolder | None) -> Plan:
    """A job that tries the network of the run `checked` does so in that run's environment."""
    worker = [sys.executable, *_WORKER]
    plan = Plan(worker, str(folder.path), sample_hardware=False, hang_timeout=1800, stop_grace=2)
    if start.gpus:
        plan = replace(plan, gpus=list(start.gpus), machines=[start.machine])
    # If the run has been removed or cannot start, nothing hangs on its check.
    with suppress(StokerError, OSError):
        if own := checked and plan_for(checked, start, user):
            return replace(plan, environment=own.environment, inherits=own.inherits, secrets=own.secrets)
    job = folder.read_record().spec
    if job["job"] == "import":
        # Its matrices are small, and each of OpenBLAS's threads would spin on a core that a decoder needs.
        return replace(plan, environment={"OPENBLAS_NUM_THREADS": "1"})
    # The others run a network, which may be a user's code.
    buckets = ["buckets"] if "s3://" in str(job["request"].get("data")) else []
    secrets = [str(Secrets.of_user(folder.home, user).path)]
    return replace(plan, inherits=["interpreter", "downloads", "threads", *buckets], secrets=secrets)
