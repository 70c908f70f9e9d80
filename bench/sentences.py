"""Sentence embeddings of real text: the prose in the sources of five scientific packages.

The model is all-MiniLM-L6-v2 (Sentence Transformers, Apache 2.0), fetched from Hugging Face.
Embedding takes a few minutes, so the result is kept in the user's cache folder.
"""

import importlib.util
import re
from pathlib import Path

import joblib
import numpy as np
import pytest

MODEL = "Xenova/all-MiniLM-L6-v2"
PACKAGES = ("numpy", "scipy", "sklearn", "matplotlib", "pandas")
SENTENCE = re.compile(r"(?<=[.\"] )[A-Z][a-z]* (?:[\w,'()-]+ ){4,30}[\w)]+\.")
BATCH = 64

cached = joblib.Memory(Path.home() / ".cache" / "vicinal-bench", verbose=0).cache


def sentences():
    found = set()
    for package in PACKAGES:
        for path in Path(importlib.util.find_spec(package).origin).parent.rglob("*.py"):
            words = path.read_text(encoding="utf-8").replace("#", " ").split()
            found.update(SENTENCE.findall(" ".join(words)))
    # Sentences of like length share a batch, which then needs little padding.
    return sorted(found, key=lambda sentence: (len(sentence), sentence))


@cached
def embeddings():
    """Mean-pooled and not normalised, in random order, as float32 of shape (n, 384)."""
    hub, onnx, tokenizers = map(
        pytest.importorskip, ("huggingface_hub", "onnxruntime", "tokenizers")
    )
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
