import json

import numpy as np
import pytest

from hivegate_models.bundle import Bundle, shipped
from hivegate_models.errors import ModelError
from hivegate_models.inputs import Input, encode_table
from hivegate_models.manifest import dump_manifest, parse_manifest
from hivegate_models.scoring import TableScorer
from hivegate_trainer.flow import train_flow_network
from hivegate_trainer.saving import save_table_bundle

INPUTS = (Input("bytes", "log", 0, 1e4, missing=50), Input("proto", category="tcp"), Input("code", category=0.0))


def test_each_kind_of_input_by_hand():
    table = {"x": np.array([-5, 0, 9, 99, np.nan, np.inf, 1e300]), "text": np.array([*"abaabb", None], object)}
    inputs = [Input("x", missing=7), Input("x", "linear", 0, 18, missing=9), Input("x", "log", 0, 99)]
    inputs += [Input("x", "linear", 3, 3), Input("x", category=9), Input("text", category="a")]
    expected = [
        [-5, 0, 9, 99, 7, 7, 1e30],
        [0, 0, 0.5, 1, 0.5, 0.5, 1],
        [0, 0, 0.5, 1, 0, 0, 1],
        [0] * 7,
        [0, 0, 1, 0, 0, 0, 0],
        [1, 0, 1, 1, 0, 0, 0],
    ]
    np.testing.assert_allclose(encode_table(table, inputs).T, expected, rtol=1e-6)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = {"bytes": rng.lognormal(5, 2, 5000), "proto": rng.choice(["tcp", "udp"], 5000), "code": np.arange(5000) % 3}
    labels = ((table["bytes"] > 150) & (table["proto"] == "tcp")) * 1
    encoded = encode_table(table, INPUTS)
    network = train_flow_network(encoded, labels, classes=2, hidden=(16,), epochs=30, rate=0.03)
    folder = tmp_path_factory.mktemp("table")
    save_table_bundle(folder, network, inputs=INPUTS, classes=("benign", "big"), calibration=encoded, figures={})
    return Bundle.load(folder), table, labels


@pytest.mark.parametrize("runtime", ["onnx", "tflite"])
def test_a_saved_table_model_scores_raw_rows(trained, runtime):
    bundle, table, labels = trained
    assert bundle.inputs == INPUTS
    assert (TableScorer(bundle, runtime).score(table).argmax(axis=1) == labels).mean() > 0.97


def test_missing_columns_are_named(trained):
    with pytest.raises(ModelError, match="the meter does not supply: bytes, code;"):
        trained[0].require_inputs(["proto", "other"], "the meter")


@pytest.mark.parametrize("change", [{"scale": "cubic"}, {"low": 2e4}, {"high": "much"}, {"category": []}, {"hue": 1}])
def test_a_senseless_input_is_refused(trained, change):
    document = json.loads((trained[0].path / "manifest.json").read_text())
    document["inputs"][0] |= change
    with pytest.raises(ValueError, match=r"each input needs|wrong type"):
        parse_manifest(json.dumps(document).encode())


@pytest.mark.parametrize("network", ["flow", "names"])
def test_format_1_is_still_written_byte_for_byte(network):
    content = (shipped(network) / "manifest.json").read_bytes()
    assert json.loads(content)["format"] == 1
    assert dump_manifest(*parse_manifest(content)) == content
