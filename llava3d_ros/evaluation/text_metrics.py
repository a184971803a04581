"""CIDEr, BLEU-4, METEOR and ROUGE-L, from pycocoevalcap."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llava3d_ros.datasets.extras import require
from llava3d_ros.errors import InputError

_TOKENIZER = "pycocoevalcap.tokenizer.ptbtokenizer"


def check_text_metrics() -> None:
    """Raise now, and not after hours of predicting, if they cannot be computed."""
    folder = Path(str(require(_TOKENIZER).__file__)).parent
    if not os.access(folder, os.W_OK):
        raise InputError(f"pycocoevalcap writes to {folder}. Install it in a venv of your own.")
    if not shutil.which("java"):
        raise InputError(
            "CIDEr, BLEU, METEOR and ROUGE need Java. Run: sudo apt install default-jre-headless "
            "(or leave them out with --no-text-metrics)."
        )


def text_metrics(
    candidates: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Over the whole corpus, on a scale where ROUGE-L ends at 1."""
    check_text_metrics()
    given, wanted = _tokenized([[text] for text in candidates]), _tokenized(references)

    def scorer(name: str) -> Any:
        return getattr(require(f"pycocoevalcap.{name.lower()}.{name.lower()}"), name)()

    return {
        "CIDEr": scorer("Cider").compute_score(wanted, given)[0],
        "BLEU-4": scorer("Bleu").compute_score(wanted, given, verbose=0)[0][3],
        "METEOR": scorer("Meteor").compute_score(wanted, given)[0],
        "ROUGE-L": scorer("Rouge").compute_score(wanted, given)[0],
    }


def _tokenized(groups: Sequence[Sequence[str]]) -> dict[int, list[str]]:
    # The tokenizer pairs its output with its input by line, so any line break would shift the
    # rest, and METEOR parts its fields by "|||".
    captions = {
        index: [{"caption": " ".join(text.replace("|", " ").split())} for text in texts]
        for index, texts in enumerate(groups)
    }
    tokenized = require(_TOKENIZER).PTBTokenizer().tokenize(captions)
    if sum(map(len, tokenized.values())) != sum(map(len, groups)):
        raise InputError("Java's tokenizer failed. Check that `java -version` works.")
    return tokenized
