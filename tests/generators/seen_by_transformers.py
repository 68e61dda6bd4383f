"""Prints what transformers' SmolVLM makes of a picture: tests/reference/pictures.json.

usage: seen_by_transformers.py PICTURE, where `synth sign PICTURE` draws that.
"""

import importlib
import json
import sys

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
LEAD, QUESTION = "Look: ", "What word is on this sign?"


def main() -> None:
    # Far too large to install only for a type check.
    transformers = importlib.import_module("transformers")
    picture = importlib.import_module("PIL.Image").open(sys.argv[1])
    processor = transformers.AutoProcessor.from_pretrained(MODEL)
    model = transformers.AutoModelForImageTextToText.from_pretrained(MODEL, dtype="float32")
    parts = [{"type": "text", "text": LEAD}, {"type": "image"}, {"type": "text", "text": QUESTION}]
    messages = [{"role": "user", "content": parts}]
    prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=prompt, images=[picture], return_tensors="pt")
    top = model(**inputs).logits[0, -1].log_softmax(-1).topk(10)
    tokens = inputs["input_ids"][0].tolist()
    reference = {
        "made_with": f"transformers {transformers.__version__}, float32, CPU",
        "model": MODEL,
        "lead": LEAD,
        "question": QUESTION,
        "prompt_tokens": [None if it == model.config.image_token_id else it for it in tokens],
        "top": [
            [it, round(p, 4)]
            for it, p in zip(top.indices.tolist(), top.values.tolist(), strict=True)
        ],
    }
    print(json.dumps(reference, separators=(",", ":")))


main()
