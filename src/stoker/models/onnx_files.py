"""Writes a network as ONNX, and proves the file by running it."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stoker.runtime.errors import StokerError

# The most that any result may differ between onnxruntime and PyTorch, in the unit that its head names.
TOLERANCE = 1e-3
_OPSET = 18
_OR_A_BUNDLE = "Export to a .safetensors file instead."

# From the inputs, by name, to the outputs.
Runner = Callable[[Mapping[str, Tensor]], list[NDArray[Any]]]
_Exporter = Callable[[nn.Module, Path, Mapping[str, Tensor], dict[int, str], Sequence[str]], None]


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
    may_trace: bool = False,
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
        may_trace: Whether the network takes the same steps for every input, so that one input's stand for all.

    Returns:
        That difference.
    """
    import onnx

    described = onnx.ModelProto(doc_string=doc)
    onnx.helper.set_model_props(described, dict(metadata))

    def written_by(export: _Exporter) -> float:
        varying = {at: axis for at, axis in enumerate(axes) if axis}
        with warnings.catch_warnings(action="ignore"):
            export(network.eval(), target, example, varying, outputs)
        with target.open("ab") as file:
            # Protobuf merges messages that follow each other, which spares reading the weights again.
            file.write(described.SerializeToString())
        return difference(_runner(target))

    # The tracer is four times as quick, but knows fewer operations.
    with suppress(Exception):
        if may_trace and (largest := written_by(_trace)) <= TOLERANCE:
            return largest
    try:
        largest = written_by(_capture)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise StokerError(f"{name} cannot be written as ONNX: {cause:.300}. {_OR_A_BUNDLE}") from error
    if not largest <= TOLERANCE:
        target.unlink()
        raise StokerError(
            f"As ONNX, {name} gives {outputs[0]} that differ from the trained model's by {largest:.2g}, "
            f"past the limit of {TOLERANCE}. {_OR_A_BUNDLE}"
        )
    return largest


def _trace(
    network: nn.Module, target: Path, example: Mapping[str, Tensor], varying: dict[int, str], outputs: Sequence[str]
) -> None:
    # Given a path, it would put the weights of a very large network into further files.
    with target.open("wb") as file:
        torch.onnx.export(
            network,
            tuple(example.values()),
            file,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=outputs,
            dynamic_axes=dict.fromkeys([*example, *outputs], varying),
            opset_version=_OPSET,
            dynamo=False,
        )


def _capture(
    network: nn.Module, target: Path, example: Mapping[str, Tensor], varying: dict[int, str], outputs: Sequence[str]
) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        network,
        tuple(example.values()),
        input_names=list(example),
        output_names=outputs,
        dynamic_shapes=tuple(dict(varying) for _ in example),
        verbose=False,
    )
    assert program
    for node in program.model.graph.all_nodes():
        # Stack traces, with the paths of this machine.
        node.metadata_props.clear()
    program.save(target, external_data=False)


def _runner(file: Path) -> Runner:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # They would keep the cores from PyTorch, whose turn is next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, {name: value.numpy() for name, value in inputs.items()}))
