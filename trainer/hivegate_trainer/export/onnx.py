"""Writes a `Graph` as ONNX, in standard operators. ONNX Runtime fuses each quantised product into one kernel."""

from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from hivegate_trainer.export.graph import Affine, Graph, Operation, Quantise, Softmax, Value

_OPSET = 17
_IR_VERSION = 8
# Unsigned bytes times signed weights is the product that x86 has instructions for.
_ZERO_POINTS = {"unsigned": np.array(0, np.uint8), "signed": np.array(128, np.uint8)}
_ONE = np.array(1, np.float32)


def write(graph: Graph) -> bytes:
    writer = _Writer()
    writer.names[graph.source] = "inputs"
    for result, operation in graph.operations:
        writer.names[result] = writer.translate(operation, result)
    writer.nodes.append(helper.make_node("Identity", [writer.names[graph.result]], ["scores"]))
    body = helper.make_graph(
        writer.nodes,
        "hivegate",
        [helper.make_tensor_value_info("inputs", TensorProto.FLOAT, ["rows", graph.source.width])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["rows", graph.result.width])],
        writer.constants,
    )
    model = helper.make_model(body, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)])
    return bytes(model.SerializeToString(deterministic=True))


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names: dict[Value, str] = {}

    def translate(self, operation: Operation, result: Value) -> str:
        match operation:
            case Quantise(source, step):
                return self.node("QuantizeLinear", source, np.array(step, np.float32), _ZERO_POINTS[result.kind])
            case Affine(source, weights, bias, scales):
                product = self.node(
                    "Gemm",
                    self.node("DequantizeLinear", source, _ONE, _ZERO_POINTS[source.kind]),
                    self.node("DequantizeLinear", weights, scales, np.zeros(len(scales), np.int8), axis=1),
                    self.node("DequantizeLinear", bias, scales, axis=0),
                )
                if result.kind == "float":
                    return product
                return self.node("QuantizeLinear", product, _ONE, _ZERO_POINTS[result.kind])
            case Softmax(source):
                return self.node("Softmax", source)
            case _:
                assert_never(operation)

    def node(self, operator: str, *inputs: Value | str | NDArray[Any], **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [self.name(value) for value in inputs], [name], **attributes))
        return name

    def name(self, value: Value | str | NDArray[Any]) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Value):
            return self.names[value]
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name
