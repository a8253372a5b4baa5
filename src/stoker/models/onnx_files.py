"""Writes a network as ONNX, and proves the file by running it."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.runtime.errors import StokerError

# The most that any result may differ between onnxruntime and PyTorch, in the unit that its head names.
TOLERANCE = 1e-3
_OR_A_BUNDLE = "Export to a .safetensors file instead."

# From the inputs, by name, to the outputs.
Runner = Callable[[Mapping[str, Tensor]], list[NDArray[Any]]]


def write_onnx(
    network: nn.Module,
    target: Path,
    *,
    name: str,
    example: Mapping[str, Tensor],
    axes: Sequence[str | None],
    outputs: Sequence[str],
    doc: str,
    metadata: Mapping[str, str],
    difference: Callable[[Runner], float],
) -> float:
    """Write the file, and keep it only if it answers as the trained model does.

    Args:
        network: Takes the inputs in order.
        target: The file.
        name: The network's, for messages.
        example: The inputs by name. The exporter would take an axis of length one for a constant.
        axes: The names of the inputs' first axes, whose lengths may vary. None stands for one that is fixed.
        outputs: Their names.
        doc: Says what the file takes and gives.
        metadata: Its entries.
        difference: Gives the largest between the file's results and the trained model's.

    Returns:
        That difference.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network.eval(),
                tuple(example.values()),
                input_names=list(example),
                output_names=outputs,
                dynamic_shapes=tuple({at: axis for at, axis in enumerate(axes) if axis} for _ in example),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise StokerError(f"{name} cannot be written as ONNX: {cause:.300}. {_OR_A_BUNDLE}") from error
    assert program
    program.model.doc_string = doc
    program.model.metadata_props.update(metadata)
    for node in program.model.graph.all_nodes():
        # Stack traces, with the paths of this machine.
        node.metadata_props.clear()
    program.save(target, external_data=False)
    if not (largest := difference(_runner(target))) <= TOLERANCE:
        target.unlink()
        raise StokerError(
            f"As ONNX, {name} gives {outputs[0]} that differ from the trained model's by {largest:.2g}, "
            f"past the limit of {TOLERANCE}. {_OR_A_BUNDLE}"
        )
    return largest


def _runner(file: Path) -> Runner:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, {name: value.numpy() for name, value in inputs.items()}))
