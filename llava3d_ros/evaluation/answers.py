"""Exact match, by the rules that 3D-LLaVA takes from LEO (Huang et al., 2024)."""

import re
from collections.abc import Iterable

_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)
# The benchmark's own table, with the annotators' slips in it. Any change would change the scores.
_SPELLINGS = {
    **{str(value): word for value, word in enumerate(_NUMBERS.split())},
    **dict.fromkeys(("let", "letf"), "left"),
    **dict.fromkeys(("rght", "rigth"), "right"),
    "23": "twenty-three",
    "backwards": "backward",
    "behine": "behind",
    "chai": "chair",
    "none": "zero",
    "oclock": "o'clock",
    "tehre": "there",
    "wasing": "washing",
    "waslked": "walked",
}


def normalize(answer: str) -> str:
    """Lower case, with numbers in words, and without articles or most punctuation."""
    text = " ".join(re.sub(r"[^a-z0-9\s,':-]", "", answer.lower()).split())
    text = re.sub(r"\w+", lambda word: _SPELLINGS.get(word[0], word[0]), text)
    text = re.sub(r"(?<=\bo') (?=clock\b)", "", text)
    text = re.sub(r"\b([a-z]+)\d\b", r"\1", text)  # annotators number things, as in "mat2"
    return re.sub(r"\b(?:an?|the) (?=[a-z])", "", text)


def exact_match(answer: str, accepted: Iterable[str]) -> bool:
    return normalize(answer) in set(map(normalize, accepted)) - {""}


def refined_match(answer: str, accepted: Iterable[str]) -> bool:
    """EM-R: spaces aside, one of the two contains the other.

    The authors' script lets an empty answer match everything. Here it matches nothing.
    """
    given, *references = (normalize(text).replace(" ", "") for text in (answer, *accepted))
    return any(given in other or other in given for other in references if given and other)
