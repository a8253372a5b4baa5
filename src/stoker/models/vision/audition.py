"""`model: auto` finds out whether frozen features suffice, and if not, which network learns what they lack.

Pretraining teaches a backbone to ignore which way a thing faces and where it is. A linear fit shows at once whether
its features hold the answer. Only where they do not are other networks trained, briefly, and compared with it on
images that they did not see. The test split takes no part, and neither does the run's seed: the answer is the
dataset's, so the runs of a sweep agree on it, and only the first has to work it out.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import stoker
from stoker.datasets.packed import PackedDataset
from stoker.datasets.version import MANIFEST
from stoker.models.feature_store import FeatureStore, arithmetic
from stoker.models.left_out import ridge_answers
from stoker.models.vision import origin, recipes
from stoker.models.vision.anatomy import layout_for
from stoker.models.vision.augment import Augmenter
from stoker.models.vision.features import FrozenBackbone
from stoker.models.vision.inputs import Normalize, laid_out, to_unit
from stoker.models.vision.samples import Samples
from stoker.runtime.errors import StokerError
from stoker.runtime.run import Run
from stoker.spec.augment import AugmentSpec
from stoker.spec.model import ModelSpec
from stoker.spec.run import Spec
from stoker.training import devices
from stoker.training.failures import is_out_of_memory
from stoker.training.seeds import seed_all

_SEED = 0
_LEAST_IMAGES = 24
# Up to here the features of all images are fitted, and the run goes on with them. Of more, a sample is.
_ALL_IMAGES, _SAMPLE = 2000, 500
_LEAST_HELD_OUT, _MOST_HELD_OUT = 64, 200
# Frozen features suffice while they get no more than this share of the answers wrong, and of any one class.
_BEARABLE, _BEARABLE_IN_A_CLASS = 0.06, 0.15
_BATCH, _STEPS_ON_CPU, _STEPS_ON_GPU = 16, 80, 300


class Audition:
    """One comparison of networks, before a run's first step.

    Args:
        run: Hears what happens.
        dataset: The run's.
        work: What the run has to do, and on which device.
    """

    def __init__(self, run: Run, dataset: PackedDataset, work: recipes.Workload) -> None:
        self._run, self._dataset, self._work = run, dataset, work
        self._identity = str(dataset.folder), dataset.fold, (dataset.folder / MANIFEST).stat().st_mtime_ns
        self._train, self._val = Samples(dataset.split("train")), Samples(dataset.split("val"))
        # Images are numbered through train and then val. A small val split is made up from train, a unit at a time.
        random, train, val = np.random.default_rng(0), len(self._train), len(self._val)
        units = np.concatenate([dataset.units("train"), dataset.units("val")])
        self._units = torch.from_numpy(units)
        held, drawn = (train + random.permutation(val))[:_MOST_HELD_OUT], random.permutation(train)
        lacking = max(0, min(_LEAST_HELD_OUT, (len(held) + train) // 4) - len(held))
        _, firsts, unit_of = np.unique(units[drawn], return_index=True, return_inverse=True)
        taken = firsts[unit_of].argsort(kind="stable")[:lacking]
        self._held: list[int] = [*held.tolist(), *drawn[taken].tolist()]
        self._learnt: list[int] = np.delete(drawn, taken).tolist()
        labels = torch.from_numpy(np.concatenate([self._train.split.labels, self._val.split.labels]))
        self._labels = labels.double() if labels.dim() > 1 else labels
        if work.measures:
            self._labels = (self._labels - self._labels.mean(0)) / self._labels.std(0, correction=0).clamp(min=1e-30)

    def winner(self, backbone: FrozenBackbone, sets: dict[str, Samples]) -> ModelSpec | None:
        """The network to train, or None to stay with the frozen backbone. Features may be left in `sets`."""
        fitted = [*self._held, *self._learnt]
        if len(fitted) < _LEAST_IMAGES:
            return None
        if len(self._labels) <= _ALL_IMAGES:
            features = torch.cat(backbone.fill([sets[name] for name in ("train", "val") if sets[name]]))[fitted]
        else:
            fitted = fitted[:_SAMPLE]
            features = backbone.kept((self._identity, fitted), len(fitted), lambda: self._batches(fitted), "a sample")
        frozen = self._errors(ridge_answers(features.double(), self._targets(fitted), self._units[fitted]), fitted)
        if self._suffice(frozen, fitted):
            return None
        guessed = self._errors(self._targets(fitted).mean(0).expand(len(fitted), -1), fitted)
        # Leaving an image out tips a fit of nothing against it, which a head would not be.
        frozen = min(frozen, guessed, key=lambda errors: float(errors.mean()))
        self._run.notice(f"A head on frozen features {self._say(frozen)}, so other networks are tried.")
        best, errors = self._best_challenger()
        # Where frozen features are no better than guessing, a longer training has nothing to lose.
        if best and (not _is_less(frozen, guessed) or _is_less(errors, frozen[: len(errors)])):
            self._run.notice(f"All of {best.name} will be trained. To train only a head, give model.freeze=true.")
            return best
        self._run.notice("None did clearly better, so only the head will be trained.")
        return None

    def _best_challenger(self) -> tuple[ModelSpec | None, Tensor]:
        best, least = None, torch.empty(0)
        for model in recipes.challengers(self._work):
            try:
                errors = self._errors(self._answers_of(model), self._held)
            except (StokerError, RuntimeError) as error:
                if not (isinstance(error, StokerError) or is_out_of_memory(error)):
                    raise
                self._run.notice(f"{model.name} could not be tried. {error!s:.200}")
                continue
            self._run.notice(f"After a short training, {model.name} {self._say(errors)}.")
            # Where they cannot be told apart, the larger has more to gain from a longer training.
            if not best or not _is_less(least, errors):
                best, least = model, errors
            if errors.mean() < _BEARABLE / 3:
                break
        devices.release_cache(self._work.device)
        return best, least

    def _answers_of(self, model: ModelSpec) -> Tensor:
        store = FeatureStore(self._run.attempt.run.home.features, self._run.should_stop)
        key = self._identity, model.dump(), stoker.__version__, arithmetic(self._work.device)
        shape = len(self._held), len(self._dataset.target.names)
        return store.get(key, shape, lambda answers: answers.copy_(self._answers_after_training(model)))

    def _answers_after_training(self, model: ModelSpec) -> Tensor:
        """For the held-out images."""
        work, device = replace(self._work, is_hard=True), self._work.device
        self._run.event("phase", name=f"trying {model.name}")
        seed_all(_SEED, device)
        start = origin.begin(model, self._dataset, work, self._run.attempt.run)
        recipe = recipes.recipe(Spec.model_construct(), work, recipes.regime_of(start.spec), start.anatomy)
        network, normalize = start.model.to(device).train(), Normalize(start.network).to(device)
        augmenter = Augmenter(AugmentSpec.parse(recipe["augment"]), device)
        optimizer = torch.optim.AdamW(network.parameters(), recipe["optimizer"]["lr"])
        steps = _STEPS_ON_GPU if work.on_gpu else _STEPS_ON_CPU

        def outputs(images: Tensor) -> Tensor:
            # A sign of life.
            self._run.should_stop()
            inputs = laid_out(normalize(images), layout_for(start.network))
            with torch.autocast(device.type, torch.bfloat16, enabled=recipe["precision"] == "bfloat16"):
                return torch.as_tensor(network(inputs)).float()

        random = np.random.default_rng(_SEED)
        for step in range(steps):
            rate = min(1, 20 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2
            optimizer.param_groups[0]["lr"] = rate * recipe["optimizer"]["lr"]
            batch = [self._learnt[place] for place in random.integers(len(self._learnt), size=_BATCH)]
            (pixels,) = self._batches(batch)
            changes = augmenter.draw(torch.from_numpy(random.integers(2**62, size=_BATCH)), work.size)
            answers, labels = outputs(augmenter.apply(to_unit(pixels.to(device)), changes)), self._labels[batch]
            if labels.dim() == 1:
                loss = functional.cross_entropy(answers, labels.to(device), reduction="none").mean()
            else:
                loss = functional.mse_loss(answers, labels.float().to(device))
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        network.eval()
        with torch.no_grad():
            return torch.cat([outputs(to_unit(pixels.to(device))).cpu() for pixels in self._batches(self._held)])

    def _batches(self, images: list[int]) -> Iterator[Tensor]:
        train, val = self._train.split.images, self._val.split.images
        for start in range(0, len(images), _BATCH):
            batch = images[start : start + _BATCH]
            yield torch.from_numpy(np.stack([train[at] if at < len(train) else val[at - len(train)] for at in batch]))

    def _targets(self, images: list[int]) -> Tensor:
        labels = self._labels[images]
        return functional.one_hot(labels, len(self._dataset.target.names)).double() if labels.dim() == 1 else labels

    def _errors(self, answers: Tensor, images: list[int]) -> Tensor:
        """For each image: its share of the variance left unexplained, or of its labels that are wrong."""
        labels = self._labels[images]
        if self._work.measures:
            return (answers - labels).square().mean(1)
        if labels.dim() == 1:
            return (answers.argmax(1) != labels).double()
        return ((answers > 0.5) != labels).double().mean(1)

    def _suffice(self, errors: Tensor, images: list[int]) -> bool:
        """Two mirrored classes among many hardly show in the mean, so each class is judged too."""
        labels = self._labels[images]
        classes = [errors[labels == each] for each in labels.unique()] if labels.dim() == 1 else []
        return not _is_less(_BEARABLE, errors) and not any(_is_less(_BEARABLE_IN_A_CLASS, each) for each in classes)

    def _say(self, errors: Tensor) -> str:
        if self._work.measures:
            return f"explains {max(0, 1 - float(errors.mean())):.0%} of the variance"
        return f"gets {1 - float(errors.mean()):.0%} of the labels right"


def _is_less(these: Tensor | float, those: Tensor) -> bool:
    """Whether the mean of `these` is lower, by more than chance would often make it."""
    gains = those - these
    return len(gains) > 1 and bool(gains.mean() > 1.5 * gains.std() / math.sqrt(len(gains)))
