"""Prints the alerts of each capture under each runtime. It is one process, as starting one is slow under emulation."""

import json
import sys

import hivegate

for runtime in ("onnx", "tflite"):
    for capture in sys.argv[1:]:
        for alert in hivegate.replay(capture, runtime=runtime):
            print(runtime, capture, json.dumps(alert), flush=True)
