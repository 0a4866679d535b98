"""The model files of a bundle."""

from hivegate_trainer.export import onnx
from hivegate_trainer.export.graph import Graph


def write_models(graph: Graph) -> dict[str, bytes]:
    """The graph in each format, by the name of its runtime."""
    return {"onnx": onnx.write(graph)}
