"""Sentence embeddings of real text: the prose in the sources of five scientific packages.

The model is all-MiniLM-L6-v2 (Sentence Transformers, Apache 2.0), fetched from Hugging Face.
Embedding takes a few minutes, so running this file does it once and keeps the result in the user's
cache folder. onnxruntime has no build for Python 3.15 yet, so this file must also run on 3.14.
"""

import importlib.util
import re
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
PACKAGES = ("numpy", "scipy", "sklearn", "matplotlib", "pandas")
SENTENCE = re.compile(r"(?<=[.\"] )[A-Z][a-z]* (?:[\w,'()-]+ ){4,30}[\w)]+\.")
BATCH = 64
FILE = Path.home() / ".cache" / "vicinal-bench" / "sentences.npy"
HOW_TO_MAKE = (
    "python3.14 -m venv build/sentences && build/sentences/bin/pip install --group sentences"
    " && build/sentences/bin/python bench/sentences.py"
)


def sentences():
    found = set()
    for package in PACKAGES:
        for path in Path(importlib.util.find_spec(package).origin).parent.rglob("*.py"):
            words = path.read_text(encoding="utf-8").replace("#", " ").split()
            found.update(SENTENCE.findall(" ".join(words)))
    # Sentences of like length share a batch, which then needs little padding.
    return sorted(found, key=lambda sentence: (len(sentence), sentence))


def embed():
    """Mean-pooled and not normalised, in random order, as float32 of shape (n, 384)."""
    import huggingface_hub as hub
    import onnxruntime as onnx
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_pretrained(MODEL).compile()
    model = onnx.InferenceSession(hub.hf_hub_download(MODEL, "onnx/model.onnx"))
    texts, pooled = sentences(), []
    for start in range(0, len(texts), BATCH):
        batch = tokenizer.encode_batch(texts[start : start + BATCH], padding=tokenizers.Padding())
        ids, mask = np.moveaxis([(text.ids, text.attention_mask) for text in batch], 1, 0)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = model.run(None, inputs)[0]
        pooled.append(np.einsum("stf,st->sf", tokens, mask / mask.sum(axis=1, keepdims=True)))
    return np.random.default_rng(0).permutation(np.concatenate(pooled, dtype=np.float32))


if __name__ == "__main__":
    FILE.parent.mkdir(parents=True, exist_ok=True)
    np.save(FILE, embed())
