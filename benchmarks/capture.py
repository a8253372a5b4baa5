"""What curves cost a script that knows nothing of Stoker, in CPU time.

python -m benchmarks.capture [PYTHON]

PYTHON is an interpreter that has wandb, such as .venv-frameworks/bin/python. Without one, that row is left out.
"""

import json
import sys
from pathlib import Path

from benchmarks.labs import temporary_lab

STEPS, STEP_SECONDS = 1000, 0.01
# It sleeps through each step, as behind a GPU, and reports three values after it.
SCRIPT = """
import json, os, random, time
{begin}
def supervisor():
    # In nanoseconds, where psutil has only ticks.
    folder = f"/proc/{{os.getppid()}}/task"
    return sum(int(open(f"{{folder}}/{{task}}/schedstat").read().split()[0]) for task in os.listdir(folder)) / 1e9

spent = [0, 0]
for step in range(-100, {steps}):
    if step == 0:
        before, spent = supervisor(), [0, 0]
    time.sleep({seconds})
    row = dict(loss=random.random(), acc=random.random(), lr=random.random())
    began = time.thread_time()
    {report}
    # Of wandb's calls, every other one goes round the hook.
    spent[step % 2] += time.thread_time() - began
print("\\n" + json.dumps([2 * (spent[1] - spent[0]), supervisor() - before]))
"""
WAYS = {
    "nothing": ("", "pass"),
    "printed lines": ("", 'print(f"iter {step + 100}: " + ", ".join(f"{k} {v:.4f}" for k, v in row.items()))'),
    "tqdm": ("import tqdm; bar = tqdm.tqdm(total=9999)", "bar.update(); bar.set_postfix(row)"),
    "TensorBoard": (
        "from tensorboard.summary import Writer; writer = Writer('logs')",
        "[writer.add_scalar(name, value, step + 100) for name, value in row.items()]",
    ),
    "wandb": (
        "import wandb; run = wandb.init(mode='offline')",
        "run.log(row) if step % 2 else type(run).log.__wrapped__(run, row)",
    ),
}


def main() -> None:
    pythons = dict.fromkeys(WAYS, sys.executable) | {
        "wandb": "".join(str(Path(each).absolute()) for each in sys.argv[1:2])
    }
    idle = None
    with temporary_lab() as lab:
        for way, (begin, report) in WAYS.items():
            if not pythons[way]:
                continue
            source = SCRIPT.format(begin=begin, report=report, steps=STEPS, seconds=STEP_SECONDS)
            lab.ends(run := lab.script(source, python=pythons[way], env={"WANDB_ERROR_REPORTING": "false"}))
            assert way == "nothing" or len(lab.curves(run)) == 3
            hook, supervisor = json.loads(next(line for line in lab.client.logs(run).splitlines() if line[:1] == "["))
            idle = idle or supervisor
            # The supervisor gets only half of wandb's rows, and no other way has a hook in its step.
            own, other = (hook, 2 * (supervisor - idle)) if way == "wandb" else (0, supervisor - idle)
            share = 1 / (STEPS * STEP_SECONDS)
            print(
                f"{way:14} in the script {1e6 * own / STEPS:4.0f} µs a step ({own * share:.2%} of {STEP_SECONDS} s); "
                f"in the supervisor {1e6 * other / STEPS:4.0f} µs ({other * share:.2%} of a core)"
            )
    print(f"With nothing to read, the supervisor takes {idle / (STEPS * STEP_SECONDS):.2%} of a core.")


if __name__ == "__main__":
    main()
