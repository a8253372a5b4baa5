"""The optimizers, their settings and their defaults."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from stoker.spec.base import KeyProblem, NonNegative, Number, Positive, Section

OptimizerName = Literal["sgd", "nesterov", "adagrad", "rmsprop", "adadelta", "adam", "adamw"]
Decay = Annotated[Number, Field(ge=0, lt=1)]

# An optimizer takes exactly the keys that have a default here.
DEFAULTS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 0.01, "weight_decay": 0.0, "momentum": 0.9},
    "nesterov": {"lr": 0.01, "weight_decay": 0.0, "momentum": 0.9},
    "adagrad": {"lr": 0.01, "weight_decay": 0.0, "eps": 1e-10},
    "rmsprop": {"lr": 0.001, "weight_decay": 0.0, "momentum": 0.0, "alpha": 0.99, "eps": 1e-8},
    "adadelta": {"lr": 1.0, "weight_decay": 0.0, "rho": 0.9, "eps": 1e-6},
    "adam": {"lr": 0.001, "weight_decay": 0.0, "betas": (0.9, 0.999), "eps": 1e-8},
    "adamw": {"lr": 0.001, "weight_decay": 0.01, "betas": (0.9, 0.999), "eps": 1e-8},
}


class OptimizerSpec(Section):
    name: OptimizerName | None = None
    """The update rule."""
    lr: NonNegative | None = None
    """The learning rate, before the schedule."""
    weight_decay: NonNegative | None = None
    """The pull of every weight toward zero."""
    momentum: Decay | None = None
    """For sgd, nesterov and rmsprop."""
    betas: tuple[Decay, Decay] | None = None
    """For adam and adamw."""
    alpha: Decay | None = None
    """The smoothing constant of rmsprop."""
    rho: Decay | None = None
    """The smoothing constant of adadelta."""
    eps: Positive | None = None
    """Added to the denominator of adaptive optimizers."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_have_effect(self) -> Self:
        for key in sorted(self.dump().keys() - {"name", "lr", "weight_decay"}):
            takers = [name for name, defaults in DEFAULTS.items() if key in defaults]
            if self.name not in takers:
                raise KeyProblem(key, f"has an effect only when optimizer.name is {' or '.join(takers)}")
        if self.name == "nesterov" and self.momentum == 0:
            raise KeyProblem("momentum", "nesterov needs a momentum above 0. For none, use sgd")
        return self

    def completed(self) -> Self:
        name = self.name or "adamw"
        return self.parse({"name": name, **DEFAULTS[name], **self.dump()})
