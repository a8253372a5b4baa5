"""The environment that an attempt's programs start with."""

import os
from pathlib import Path

import stoker
from stoker.launch.inheritance import inherited
from stoker.launch.plan import Plan
from stoker.launch.secret_store import Secrets
from stoker.launch.site import with_site
from stoker.launch.site.stoker_fork import FORK
from stoker.launch.supervisor.gpu_guard.guard import gpu_variables
from stoker.runtime.checkpoints import INHERITED, Checkpoints
from stoker.runtime.folders import ATTEMPT_VARIABLE, AttemptFolder, RunFolder
from stoker.runtime.provenance import Lineage
from stoker.runtime.redaction import SECRETS_VARIABLE
from stoker.runtime.reports import REPORTS_VARIABLE
from stoker.runtime.variables import looks_secret

THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_WITHHELD = (
    *("STOKER_TOKEN", "STOKER_URL", "RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"),
    # Importing DeepSpeed sets this, and with it PyTorch counts GPUs that it cannot use.
    "PYTORCH_NVML_BASED_CUDA_CHECK",
)
_DEFAULTS = {
    "PYTHONUNBUFFERED": "1",
    # Any Python program then prints its stacks on a crash, and on the SIGABRT that ends a hang.
    "PYTHONFAULTHANDLER": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def environment_for(attempt: AttemptFolder, plan: Plan) -> dict[str, str]:
    machine = inherited(attempt.run.home, plan.inherits)
    machine = {name: value for name, value in machine.items() if name not in _WITHHELD}
    secrets = {name: value for path in plan.secrets for name, value in Secrets(Path(path)).read().items()}
    threads = plan.environment.get("OMP_NUM_THREADS") or plan.threads
    variables = {
        **_DEFAULTS,
        **machine,
        **(dict.fromkeys(THREAD_COUNTS, str(threads)) if threads else {}),
        **secrets,
        **plan.environment,
        "PWD": plan.folder,
        "STOKER_OUTPUT": str(attempt.run.output),
        ATTEMPT_VARIABLE: str(attempt.path),
    }
    suspects = (name for name, value in (machine | plan.environment).items() if looks_secret(name, value))
    variables[SECRETS_VARIABLE] = " ".join({*secrets, *suspects})
    variables |= gpu_variables(attempt, plan, variables)
    if plan.lend_stoker:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [_lend(attempt), variables.get("PYTHONPATH")]))
        # Empty, it only keeps wandb from asking for a login.
        variables |= {REPORTS_VARIABLE: ""} | with_site(variables) | _fork_variables(attempt.run)
    return variables


def _fork_variables(run: RunFolder) -> dict[str, str]:
    lineage = Lineage.read(run)
    if not lineage or lineage.step is None or not (lineage.numbers or lineage.has_changed("command", "params", "env")):
        return {}
    has_saved = any(each.mark.attempt != INHERITED for each in Checkpoints(run.checkpoints).listed())
    return {} if has_saved else {FORK: " ".join(lineage.numbers)}


def _lend(attempt: AttemptFolder) -> str:
    """A folder that holds Stoker's package alone, so that none of its dependencies shadows one of the user's."""
    folder = attempt.lent_package
    folder.mkdir()
    (folder / "stoker").symlink_to(Path(stoker.__file__).parent)
    return str(folder)
