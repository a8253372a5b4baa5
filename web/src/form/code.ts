/** Code that goes with a new run, and examples to start from. */
import type { Fields, Kind, Typed } from "./written";

export interface Code {
  /** The run whose files are taken, unless they are in `files`. */
  base: string | null;
  inherited: string[];
  files: Record<string, string>;
}

export const NO_CODE: Code = { base: null, inherited: [], files: {} };

const NETWORK = `from torch import nn


def build(num_classes, channels):
    return nn.Sequential(
        nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(4),
        nn.Flatten(), nn.Linear(64 * 16, num_classes),
    )
`;

const TRIAL = `import torch
from torch import nn
from torch.utils.data import TensorDataset

import stoker


class Mine(stoker.Trial):
    def build_model(self):
        width = self.params.get("width", 64)
        return nn.Sequential(nn.Linear(1, width), nn.Tanh(), nn.Linear(width, 1))

    def build_data(self):
        train, val = (torch.linspace(-3, 3, count)[:, None] for count in (2048, 200))
        return TensorDataset(train, train.sin()), TensorDataset(val, val.sin())

    def step(self, model, batch):
        x, y = batch
        return {"loss": nn.functional.mse_loss(model(x), y)}
`;

const SCRIPT = `import stoker

STEPS = 200

with stoker.init(params={"lr": 0.01}, total_steps=STEPS) as run:
    weight = 1.0
    for step in range(1, STEPS + 1):
        weight -= run.params["lr"] * 2 * weight
        run.log({"val/loss": weight**2}, step=step)
`;

export const EXAMPLES: Record<Kind, { typed: Typed; files: Code["files"] }> = {
  data: { typed: { "model.name": "net.py:build" }, files: { "net.py": NETWORK } },
  trial: { typed: { trial: "trial.py:Mine" }, files: { "trial.py": TRIAL } },
  command: { typed: { command: "python train.py" }, files: { "train.py": SCRIPT } },
};

export const namesIn = ({ files, inherited }: Code) => [...new Set([...Object.keys(files), ...inherited])];

/** An example never takes the place of a file that is there. */
export function withExample(code: Code, kind: Kind): Code {
  const lacking = Object.entries(EXAMPLES[kind].files).filter(([name]) => !namesIn(code).includes(name));
  return { ...code, files: { ...code.files, ...Object.fromEntries(lacking) } };
}

/** A network of one's own is named as in `net.py:build`, also among a sweep's choices. */
export const usesCode = ({ kind, typed }: Fields) =>
  kind !== "data" || /(?<!\brun):\w/.test(`${typed["model.name"]} ${typed["search.space"]}`);

/** The file that the spec names, or else any. */
export function mainFile(code: Code, { kind, typed }: Fields) {
  const words = (typed[kind === "data" ? "model.name" : kind] ?? "").split(/[\s:,"]|\.\//);
  return namesIn(code).find((name) => words.includes(name)) ?? namesIn(code)[0];
}
