"""Fills in the tokens of tests/reference/settings.json, from transformers.

usage: tokenized_by_transformers.py SYNTH, where that is the path of the `synth` program.
"""

import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

REFERENCE = Path(__file__).parent.parent / "reference" / "settings.json"


def main() -> None:
    # Far too large to install only for a type check.
    transformers = importlib.import_module("transformers")
    reference = json.loads(REFERENCE.read_text(encoding="utf-8"))
    for case in reference["cases"]:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([sys.argv[1], f"safetensors-{case['checkpoint']}", folder], check=True)
            for name, change in case["edits"].items():
                file = Path(folder, name)
                file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        case["tokens"] = tokenizer(reference["texts"], add_special_tokens=False)["input_ids"]
    reference["made_with"] = f"transformers {transformers.__version__}"
    text = json.dumps(reference, separators=(",", ":"))
    REFERENCE.write_text(text.replace('{"checkpoint"', '\n{"checkpoint"') + "\n")


main()
