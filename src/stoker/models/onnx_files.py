"""Writes a network as ONNX, and proves the file by running it."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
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
    branches_alike: bool = False,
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
        branches_alike: Whether any branch on a tensor's value or length is known to go one way for all inputs.

    Returns:
        That difference.
    """
    # Here, since a prediction loads this module too.
    import onnx

    described = onnx.ModelProto(doc_string=doc)
    onnx.helper.set_model_props(described, dict(metadata))

    def written_by(export: _Exporter) -> float:
        varying = {at: axis for at, axis in enumerate(axes) if axis}
        with warnings.catch_warnings(action="ignore"):
            if not branches_alike:
                # It says that the trace holds only for inputs like the example.
                warnings.simplefilter("error", torch.jit.TracerWarning)  # type: ignore[attr-defined]
            export(network.eval(), target, example, varying, outputs)
        with target.open("ab") as file:
            # Protobuf merges messages that follow each other, which spares reading the weights again.
            file.write(described.SerializeToString())
        return difference(_runner(target))

    # The tracer is four times as quick, but knows fewer operations and cannot follow every network.
    with suppress(Exception):
        if (largest := written_by(_trace)) <= TOLERANCE:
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
    import onnx

    # Given a path, it would put the weights of a very large network into further files.
    torch.onnx.export(
        network,
        tuple(example.values()),
        written := BytesIO(),  # type: ignore[arg-type]
        input_names=list(example),
        output_names=list(outputs),
        dynamic_axes=dict.fromkeys(example, varying) | {name: {0: varying[0]} for name in outputs},
        opset_version=_OPSET,
        dynamo=False,
    )
    model = onnx.load_from_string(written.getvalue())
    shapes = [output.type.tensor_type.shape.dim for output in model.graph.output]
    if not all(axis.dim_value for shape in shapes for axis in shape[1:]):
        # The tracer loses track of some fixed lengths, such as the classes'. They are those that larger inputs leave.
        doubled = [
            each.repeat([2 if at and at in varying else 1 for at in range(each.dim())]) for each in example.values()
        ]
        with torch.no_grad():
            results = [network(*inputs) for inputs in (example.values(), doubled)]
        small, large = ([each] if isinstance(each, Tensor) else each for each in results)
        for shape, one, other in zip(shapes, small, large, strict=True):
            for axis, length, then in zip(shape[1:], one.shape[1:], other.shape[1:], strict=True):
                if length == then:
                    axis.dim_value = length
    onnx.save(model, target)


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
