"""Which environment variables are settings, which go with a run, and which are secrets."""

from __future__ import annotations

import re
from collections.abc import Mapping

from stoker.runtime.errors import StokerError
from stoker.runtime.folders import ATTEMPT_VARIABLE

# Within `stoker shell`, the id of its run.
SHELL_VARIABLE = "STOKER_SHELL"
# The thread count that the queue gave the shell. A run that is submitted from there gets its own.
SHELL_THREADS_VARIABLE = "STOKER_SHELL_THREADS"
MAX_SECRETS = 100
MAX_SECRET_BYTES = 32 * 2**10
# How a machine reaches the network.
NETWORK = r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
_FAMILIES = re.compile(
    r"(HF|HUGGINGFACE|TRANSFORMERS|DATASETS|TOKENIZERS|ACCELERATE|SENTENCE_TRANSFORMERS|TIMM|KERAS|TFDS|JAX|XLA"
    r"|WANDB|MLFLOW|COMET|NEPTUNE|HYDRA|OMP|GOMP|KMP|MKL|OPENBLAS|NUMEXPR|MALLOC|PIP|UV"
    r"|CUDA|CUBLAS|CUDNN|NCCL|GLOO|TRITON|PYTORCH|TORCH|TORCHINDUCTOR|TORCHDYNAMO"
    r"|TF_(CPP|CUDNN|DETERMINISTIC|ENABLE|FORCE|GPU|NUM|USE|XLA))_\w+"
    rf"|NVIDIA_TF32_OVERRIDE|PYTHON(HASHSEED|WARNINGS)|XDG_CACHE_HOME|TMPDIR|DO_NOT_TRACK|{NETWORK}"
)
_SET_BY_THE_QUEUE = ("CUDA_VISIBLE_DEVICES", "STOKER_OUTPUT", ATTEMPT_VARIABLE)
_NOT_SETTINGS = (
    *_SET_BY_THE_QUEUE,
    # It would change which GPUs the queue's numbers stand for.
    "CUDA_DEVICE_ORDER",
    # Libraries leave these for their own children. With the last, PyTorch counts GPUs that it cannot use.
    *("WANDB_SERVICE", "UV_RUN_RECURSION_DEPTH", "PYTORCH_NVML_BASED_CUDA_CHECK"),
)
_OF_ONE_MACHINE = re.compile(rf"\w+_(IFNAME|HCA)|OPENBLAS_(CORETYPE|L2_SIZE)|{NETWORK}")
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE|(^|_)(API|ACCESS)?KEY|(^|_)(PASS|AUTH))S?(_|$)", re.I
)
_SECRET_VALUE = re.compile(r"://[^/\s]+@|[?&](\w*token|\w*key|sig\w*)=|\b(hf_|ghp_|sk-)[A-Za-z0-9]{20}", re.I)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def looks_secret(name: str, value: str) -> bool:
    is_switch = value.lower() in ("", "0", "1", "true", "false")
    return not is_switch and (is_secret_name(name) or bool(_SECRET_VALUE.search(value)))


def is_of_a_family(name: str) -> bool:
    return bool(_FAMILIES.fullmatch(name)) and name not in _NOT_SETTINGS


def settings_in(variables: Mapping[str, str], *, is_same_machine: bool = True) -> dict[str, str]:
    """The variables that travel unasked. Paths, proxies and interfaces mean nothing on another machine."""
    return {
        name: value
        for name, value in sorted(variables.items())
        if is_of_a_family(name) and value.isprintable() and not looks_secret(name, value)
        if not (name.endswith("_NUM_THREADS") and value == variables.get(SHELL_THREADS_VARIABLE))
        if is_same_machine or not (_OF_ONE_MACHINE.fullmatch(name) or value.startswith(("/", "~", "file:")))
    }


def require_secret_name(name: str) -> None:
    """Nothing that was typed is repeated, since it may be the secret itself."""
    if not re.fullmatch(r"[A-Za-z_]\w{0,199}", name, re.ASCII):
        raise StokerError(
            "Expected only the name of a variable, such as HF_TOKEN. Its value comes from your environment for -e, "
            "and from standard input for `stoker secret set`."
        )
    if name in _SET_BY_THE_QUEUE:
        raise StokerError(f"{name}: the queue sets this variable. GPUs are chosen with resources.gpus.")


def require_secret(name: str, value: str) -> None:
    require_secret_name(name)
    if re.search("[\0\ud800-\udfff]", value) or len(value.encode()) > MAX_SECRET_BYTES:
        raise StokerError(f"{name}: expected text of up to {MAX_SECRET_BYTES >> 10} KB. Keep anything else in a file.")
