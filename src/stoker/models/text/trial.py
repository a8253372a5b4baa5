"""The trial of a `data` run on labelled texts. What it learns is up to the head of the dataset's task."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from stoker.datasets.names import SPLITS, counted
from stoker.datasets.text.labelled import LabelledTexts
from stoker.models.average import Averaged, FollowWeights
from stoker.models.calibration import metrics_for
from stoker.models.feature_store import FeatureStore, arithmetic
from stoker.models.head import Head
from stoker.models.kernels import quick_kernels
from stoker.models.review import Review
from stoker.models.text import origin, recipes
from stoker.models.text.fitting import fit_output, fit_to_frozen
from stoker.models.text.network import Classifier
from stoker.models.text.packing import usual_shape
from stoker.models.text.probe import TextProbe, with_texts
from stoker.models.text.samples import Samples, features_of
from stoker.models.text.saved import DESCRIPTION, Saved, describe
from stoker.models.text.tokens import Tokens
from stoker.runtime.checkpoints import METADATA_FILE
from stoker.spec.model import ModelSpec
from stoker.training.devices import CPU
from stoker.training.optimizers import can_fuse
from stoker.training.trial import Callback, Metric, Trial
from stoker.training.weights import digest_of, frozen_names

_PROGRESS_SECONDS = 1
# More would not make the last layer a better start.
_MOST_FOR_A_START = 10_000


class TextTrial(Trial):
    def __init__(self) -> None:
        folder, asked = self.run.attempt.run, self.spec.model or ModelSpec()
        self.dataset = dataset = LabelledTexts(folder.home.datasets / str(folder.learnt_from))
        self.head = Head.of(dataset.target, noun="text")
        self._store = FeatureStore(folder.home.features, self.run.should_stop)
        if self.run.restored:
            self.origin = origin.restore(Saved.from_checkpoint(self.run.restored, f"Run {self.run.id}"))
        else:
            self.origin = origin.begin(asked, dataset, self.device, folder)
        self.network = self.origin.network
        self.sets = {name: Samples(self._tokens(dataset, name), dataset.truths(name), self.network) for name in SPLITS}
        tokens, are_pairs = self.sets["train"].tokens, len(dataset.columns) > 1
        self.work = recipes.Workload.of(
            self.spec, self.network, tokens, are_pairs, self.device, self.compute_capability
        )
        self.freeze = recipes.default_freeze(self.spec, self.work) if asked.freeze is None else asked.freeze
        self.network.freeze(self.freeze)
        # By their places, those of the training texts that the last layer was fitted to.
        self.first_features: dict[int, Tensor] = {}
        if not self.run.restored:
            self._say_what_it_begins_with()

    def defaults(self) -> Mapping[str, Any]:
        asked, metadata = self.spec.model or ModelSpec(), self.origin.metadata
        base = {} if asked.bundle or asked.warm_start else {**metadata.base.keys, "weights": "pretrained"}
        model = {**base, **asked.dump(), "freeze": self.freeze, "max_length": metadata.max_length}
        frozen = self.freeze is True
        for_task = recipes.for_task(self.head, self.spec, self.dataset, frozen=frozen)
        return {"model": model, **for_task, **recipes.recipe(self.spec, self.work, frozen=frozen)}

    def build_data(self) -> Any:
        return self.sets["train"], self.sets["val"] or None, self.sets["test"] or None

    def build_model(self) -> nn.Module:
        self._losses = self.head.loss(self.spec, self.dataset.counts, self.device)
        self.network.to(self.device).eval()
        if self.work.on_gpu:
            # cuDNN's attention builds a plan for each new shape of batch.
            torch.backends.cuda.enable_cudnn_sdp(False)
        elif self.network.packs:
            # The CPU's fused attention is a fifth slower to train through.
            self.network.transformer.set_attn_implementation("eager")
        if self.freeze is True:
            self._keep_features()
        if not self.origin.is_fitted:
            self._fit_output()
        self._fix_shape()
        self.stored_once = frozen_names(self.network)
        return Averaged(self.network) if self.spec.ema else self.network

    def warm_start(self, model: Any, folder: Path) -> None:
        """An earlier run decides the network too, so its weights were loaded with it."""

    def compile_model(self, model: Any) -> None:
        """Layer by layer, since all have the same code."""
        self.replayable = False
        stacks = (each for each in self.network.modules() if isinstance(each, nn.ModuleList))
        for layer in max(stacks, key=len, default=nn.ModuleList()):
            layer.compile(dynamic=True)

    def build_optimizers(self, model: nn.Module) -> Optimizer:
        assert self.spec.optimizer and self.spec.optimizer.lr is not None
        encoder = [each for each in self.network.transformer.parameters() if each.requires_grad]
        output = list(self.network.output.parameters())
        rate = self.spec.optimizer.lr * recipes.OUTPUT_RATE / self.work.encoder_rate
        groups = [{"params": encoder}, {"params": output, "lr": rate}] if encoder else output
        return self.make_optimizer(groups, fused=can_fuse([*encoder, *output]))

    def build_metrics(self) -> Mapping[str, Metric]:
        return metrics_for(self.head, self.device)

    def build_callbacks(self) -> Sequence[Callback]:
        judged = self.model.average if self.spec.ema else self.network
        probe = _TrialProbe(self, judged)
        pretrained = not (self.spec.model and self.spec.model.weights == "none")
        saving = SaveMetadata(self.head, probe, self.origin, pretrained=pretrained)
        return [saving, *([FollowWeights(self.model, self.spec.ema)] if self.spec.ema else [])]

    def collate(self, samples: Any) -> Any:
        return samples

    def step(self, model: nn.Module, batch: tuple[Any, Tensor]) -> Mapping[str, Any]:
        inputs, labels = batch
        if self.training:
            return {"loss": self._losses(model(inputs), labels, True).mean()}
        # Scores are taken in float32, so that they hold wherever the model is used later.
        with torch.autocast(self.device.type, enabled=False):
            outputs = model(inputs)
            return {"loss": self._losses(outputs, labels, False).mean(), "preds": outputs, "target": labels}

    def _say_what_it_begins_with(self) -> None:
        if self.origin.report:
            self.run.notice(self.origin.report)
        if truncated := sum(int(each.tokens.truncated.sum()) for each in self.sets.values()):
            total, length = sum(map(len, self.sets.values())), self.origin.metadata.max_length
            cure = (
                "model.max_length sets the limit"
                if length < origin.most_tokens(self.origin)
                else "The model reads no more"
            )
            self.run.notice(
                f"Truncated {truncated:,} of {counted(total, 'text')} to the first {length:,} tokens. {cure}."
            )

    def rough_features(self, name: str, indices: Sequence[int]) -> Tensor:
        """In the precision of training."""
        return self._features(name, self.sets[name].tokens, self.work.precision, indices)

    def _features(
        self, name: str, tokens: Tokens, precision: str, indices: Sequence[int] | None = None, out: Tensor | None = None
    ) -> Tensor:
        told = 0.0

        def progress(done: int) -> None:
            nonlocal told
            if time.monotonic() - told > _PROGRESS_SECONDS:
                told = time.monotonic()
                self.run.event("phase", name=f"{name} features {done / len(indices or tokens):.0%}")
                # A sign of life. Before the first step, a stop needs no answer: the worker just leaves.
                self.run.should_stop()

        autocast = torch.autocast(self.device.type, getattr(torch, precision), enabled=precision != "float32")
        with autocast, quick_kernels(self.device):
            return features_of(self.network, tokens, indices, progress, out)

    def _keep_features(self) -> None:
        """All folds share one pass in float32, since each text is scored in one of them."""
        total, encoder = sum(map(len, self.sets.values())), self.network.transformer
        self.run.notice(f"The encoder is frozen, so each of the {total:,} texts goes through it only once.")
        key = digest_of(encoder.state_dict().values()), encoder.config.to_json_string(), arithmetic(self.device)

        def kept(name: str, tokens: Tokens, precision: str) -> Tensor:
            content = digest_of(map(torch.from_numpy, (tokens.values, tokens.edges)))
            shape = len(tokens), self.network.output.weight.shape[1]
            return self._store.get(
                (key, content, precision), shape, partial(self._features, name, tokens, precision, None)
            )

        of_all = []
        if self.dataset.fold:
            whole = LabelledTexts(self.dataset.folder)
            stored = {name: self._tokens(whole, name) for name in SPLITS}
            of_all = [kept(name, tokens, "float32") for name, tokens in stored.items() if tokens]
        for name, samples in self.sets.items():
            if samples and of_all:
                samples.features = self._store.picked(of_all, self.dataset.rows[name])
            elif samples:
                samples.features = kept(name, samples.tokens, self.work.precision if name == "train" else "float32")

    def _tokens(self, dataset: LabelledTexts, split: str) -> Tokens:
        return Tokens.of(dataset.contents(split), self.origin.tokenizer, self.origin.metadata.max_length)

    def _fit_output(self) -> None:
        train, layer = self.sets["train"], self.network.output
        each_loss = self.head.loss(self.spec, self.dataset.counts, CPU)

        def losses(outputs: Tensor, truths: Tensor) -> Tensor:
            return each_loss(outputs, truths, False)

        if train.features is None:
            chosen = torch.randperm(len(train))[:_MOST_FOR_A_START].sort().values.tolist()
            features = self.rough_features("train", chosen)
            self.first_features = dict(zip(chosen, features, strict=True))
            fit_output(layer.to(CPU), features, train.labels[chosen], losses, frozen=False)
        else:
            fit_to_frozen(layer.to(CPU), train.features, train.labels, losses, self._store)
        self.network.to(self.device)

    def _fix_shape(self) -> None:
        """Where launching a step takes longer than computing it, batches get one shape, for a CUDA graph."""
        train, size = self.sets["train"], min(self.spec.batch_size or 1, self.work.texts)
        rows, width = usual_shape(train.tokens.lengths, size)
        if self.network.packs and self.work.waits_for_launches(rows * width):
            train.shapes[size], self.replayable = (rows, width), True


class _TrialProbe(TextProbe):
    """The search for wrong labels comes before the first step, when most features are known already."""

    def __init__(self, trial: TextTrial, network: Classifier) -> None:
        super().__init__(trial.dataset, network, trial.sets, frozen=trial.freeze is True)
        self._trial = trial

    def completed(self, evaluation: dict[str, Any]) -> dict[str, Any]:
        split, limit = evaluation["split"], self._trial.origin.metadata.max_length
        truncated = int(self._sets[split].tokens.truncated.sum())
        return with_texts(evaluation, list(self.dataset.contents(split)), truncated, limit)

    def features(self, split: str, positions: list[int]) -> Tensor:
        trial = self._trial
        if self.frozen or trial.run.step:
            return super().features(split, positions)
        known = trial.first_features if split == "train" else {}
        lacking = [position for position in positions if position not in known]
        found = dict(zip(lacking, trial.rough_features(split, lacking), strict=True))
        return torch.stack([known[position] if position in known else found[position] for position in positions])


class SaveMetadata(Review):
    """With these files, a checkpoint predicts on its own."""

    def __init__(self, head: Head, probe: TextProbe, made: origin.Origin, *, pretrained: bool) -> None:
        super().__init__(head, probe, pretrained=pretrained)
        self._origin = made

    def on_checkpoint(self, trial: Trial, folder: Path) -> None:
        metadata = replace(self._origin.metadata, calibration=self.calibration)
        (folder / METADATA_FILE).write_text(metadata.dumps(), encoding="utf-8")
        describe(folder / DESCRIPTION, self._origin.network.transformer.config, self._origin.tokenizer)
        metadata.base.mark(folder)
