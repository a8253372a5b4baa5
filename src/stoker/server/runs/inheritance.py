"""What a rerun or a fork takes from its parent's folder. It is linked, so it stays when the parent is removed."""

import shutil
from contextlib import suppress
from dataclasses import dataclass, replace

from stoker.launch.submitter import Submitter
from stoker.runtime.checkpoints import Checkpoint, Checkpoints
from stoker.runtime.errors import ConflictError
from stoker.runtime.files import link_or_copy, read_json, write_json
from stoker.runtime.folders import RunFolder
from stoker.runtime.provenance import Lineage
from stoker.spec.data import DataSpec


@dataclass(frozen=True)
class Inheritance:
    parent: RunFolder
    lineage: Lineage
    # Those that it starts with, oldest first.
    checkpoints: list[Checkpoint]
    # The parent's words for a dataset that stays the same.
    data: DataSpec | None
    # Arithmetic on the CPU is the same only with as many threads.
    cpus: int | None

    @property
    def has_first_weights(self) -> bool:
        """The files or the run that the spec names for them may have changed since."""
        is_there = self.parent.inputs.exists() or self.parent.warm_start.exists()
        return is_there and not self.lineage.has_changed("model.name", "model.weights")

    def hand_down(self, folder: RunFolder) -> None:
        parent = self.parent
        try:
            for source in (parent.inputs, parent.warm_start) if self.has_first_weights else ():
                if source.exists():
                    shutil.copytree(source, folder.path / source.name, copy_function=link_or_copy)
            if self.has_first_weights and self.data and parent.splits_file.exists():
                link_or_copy(parent.splits_file, folder.splits_file)
            for checkpoint in self.checkpoints:
                Checkpoints(folder.start).inherit(checkpoint)
            # They were sought before the first step.
            for file in parent.review.glob("label-errors.*") if self.checkpoints else ():
                folder.review.mkdir(exist_ok=True)
                link_or_copy(file, folder.review / file.name)
            # Where its printed steps had got to, for a script that counts them within each epoch.
            is_from_the_end = (
                self.checkpoints and self.checkpoints[-1:] == Checkpoints(parent.checkpoints).listed()[-1:]
            )
            # wandb's rows are known for each checkpoint. A power cut may have left the file empty.
            with suppress(FileNotFoundError, ValueError):
                if self.checkpoints and (state := read_json(parent.capture_file)):
                    write_json(folder.capture_file, state if is_from_the_end else {"wandb": state["wandb"]})
        except FileNotFoundError:
            raise ConflictError(
                f"Run {parent.id} has just replaced that checkpoint, or was removed. Try again."
            ) from None
        chose_seed = Submitter.read(parent).chose_seed or self.lineage.has_changed("seed")
        replace(Submitter.read(folder), chose_seed=chose_seed).write(folder)
        self.lineage.write(folder)
