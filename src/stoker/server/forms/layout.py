"""Where the form puts the spec's keys, and what it calls them. A key that is not named here still gets a field."""

import re

# By key or section, in the form's order.
_GROUPS = {
    "Model": ("model",),
    "Length, batch and seed": ("budget", "epochs", "steps", "batch_size", "accumulate", "seed", "shuffle"),
    "Optimizer": ("optimizer", "clip_grad_norm", "ema"),
    "For this task": (),
    "Learning-rate schedule": ("schedule",),
    "Augmentation": ("augment",),
    "Validation and checkpoints": (
        *("validate_every", "checkpoint_every", "keep_checkpoints", "best"),
        *("data.folds", "data.fold"),
    ),
    "GPUs and speed": ("resources", "precision", "compile", "loader_workers", "deterministic"),
    "Parallel strategy": ("parallel",),
    "Sweep": ("search",),
    "Project and tags": ("project", "tags"),
    "Queue and limits": ("priority", "after", "time_limit", "max_restarts", "hang_timeout", "stop_grace"),
    "A script that saves by itself": ("checkpoints", "resume_args", "stop_signal"),
    "Environment": ("python", "setup", "env", "share", "tensorboard", "metrics"),
    "Import options": ("data",),
    "Other": (),
}
_UNGROUPED = ("name", "data.path", "trial", "command", "params")
_LABELS = {
    "optimizer.name": "Optimizer",
    "optimizer.lr": "Learning rate",
    "schedule.name": "Schedule",
    "schedule.min_lr": "Lowest learning rate",
    "model.name": "Network",
    "model.size": "Input size",
    "data.path": "Dataset",
    "data.val": "Validation share",
    "data.test": "Test share",
    "data.folds": "Cross-validation folds",
    "best.metric": "Best by",
    "resources.gpus": "GPUs",
    "resources.gpu_memory": "GPU memory",
    "resources.cpus": "CPU slots",
    "resources.memory": "Memory limit",
    "search.space": "Search space",
    "clip_grad_norm": "Gradient clipping",
    "lora": "LoRA rank",
    "ema": "Moving average",
    "env": "Environment",
    "share": "Shared paths",
    "schedule.warmup": "Warm-up",
    "resume_args": "Arguments to resume",
    "tensorboard": "TensorBoard folder",
    "metrics": "Patterns for curves",
}
# Keys whose absence turns something off, where for others it leaves the choice to Stoker.
_OFF_BY_DEFAULT = re.compile(
    r"augment\..*|steps|clip_grad_norm|best\.patience|setup|share|after|time_limit|resources\.(gpu_)?memory"
    r"|budget|data\.folds?|trial|command|resume_args|project|tags"
)


def label_of(key: str) -> str:
    return _LABELS.get(key) or key.rpartition(".")[2].replace("_", " ").capitalize()


def placeholder_of(key: str) -> str:
    return "none" if _OFF_BY_DEFAULT.fullmatch(key) else "automatic"


def group_of(key: str, is_of_a_task: bool) -> str | None:
    if key in _UNGROUPED:
        return None
    named = (group for name in (key, key.partition(".")[0]) for group, names in _GROUPS.items() if name in names)
    return next(named, "For this task" if is_of_a_task else "Other")


def place_of(key: str, group: str | None) -> tuple[int, int]:
    """For sorting fields as the form shows them."""
    if group is None:
        return -1, 0
    section = key.partition(".")[0]
    return list(_GROUPS).index(group), (*_GROUPS[group], section).index(section)
