"""Call one step, given as `module.function` and JSON arguments, and leave its result in a file."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    name, arguments = sys.argv[1:]
    module, function = name.split(".")
    step = getattr(import_module(f"benchmarks.steps.{module}"), function)
    result = step(**json.loads(arguments))
    Path(os.environ["BENCH_DIRECTORY"], "result").write_text(json.dumps(result))
