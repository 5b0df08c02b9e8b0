"""Sentence embeddings, computed on this machine."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

from nofluke.core.errors import NoflukeError, describe, missing_extra

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_PIECE_CHARS = 400  # The model reads only the start of a long text, so it is given in pieces.


class Embedder:
    """Loads a model that fastembed lists, or a hub name or folder with onnx/model.onnx and mean pooling."""

    def __init__(self, model: str | None, folder: Path) -> None:
        try:
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
        except ImportError:
            raise missing_extra("`by: embedding`", "embeddings") from None
        name = model or DEFAULT_MODEL
        if name.lower() not in {known["model"].lower() for known in TextEmbedding.list_supported_models()}:
            TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
        try:
            local = str(folder / name) if (folder / name).is_dir() else None
            self._model = TextEmbedding(name, specific_model_path=local)
        except Exception as error:
            fix = "check its name and the network, or give `model` a folder that holds it"
            raise NoflukeError(f"cannot load the embedding model {name}: {describe(error)}", fix) from None
        self._lock = threading.Lock()
        self._vector = lru_cache(maxsize=1024)(self._embed)

    def likeness(self, one: str, other: str) -> float:
        """Return the cosine similarity of two texts, clipped to between 0 and 1."""
        with self._lock:
            return min(1.0, max(0.0, round(float(self._vector(one) @ self._vector(other)), 6)))

    def _embed(self, text: str) -> Any:
        text = text.encode(errors="replace").decode()
        pieces = [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]
        vectors = self._model.embed(pieces, batch_size=16)
        total: Any = sum(len(piece) * vector for piece, vector in zip(pieces, vectors, strict=True))
        return total / float(total @ total) ** 0.5
