"""The words that the weights were tuned on (section 3.3, "Instruction Formulation").

An instruction is a list of text and slots, never a string to be parsed. So a user's text that
spells `<image>` or `[SEG]` stays text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum


class Slot(Enum):
    SCENE = "<image>"
    PROMPT = "<loc>"
    SEG = "[SEG]"


Parts = Sequence[str | Slot]


@dataclass(frozen=True)
class Instruction:
    """What follows the scene's tokens, and how the paper's tables decode its answer."""

    parts: Parts
    beams: int = 1
    no_repeat_ngram: int = 0
    max_tokens: int = 64


def question(text: str, situation: str = "") -> Instruction:
    """ScanQA's form; or SQA3D's, after a sentence such as "I am facing a sink."."""
    if situation:
        ending = "Answer the question using a single word or phrase."
        return Instruction([f"\n {situation} {text} {ending}"], beams=5)
    return Instruction([f"\n {text} Answer the question simply."], beams=5)


def caption() -> Instruction:
    parts: Parts = ["\nDescribe this object ", Slot.PROMPT, " in the given 3D scene."]
    return Instruction(parts, beams=5, no_repeat_ngram=3)


def segmentation(text: str, *, any_number: bool = True) -> Instruction:
    """Multi3DRefer's form, which alone allows for no object; or ScanRefer's, for exactly one."""
    line = (
        f"\n Please output the segmentation mask according to the following description. \n{text}"
    )
    if not any_number:
        return Instruction([line])
    ending = "\nThere may be no corresponding object, or there may be one or more objects."
    return Instruction([line + ending], no_repeat_ngram=3)


def opening(system_prompt: str) -> Parts:
    """The part of LLaVA's `vicuna_v1` frame that every request on a scene shares."""
    return [f"{system_prompt} USER: ", Slot.SCENE]


def closing(instruction: Instruction) -> Parts:
    return [*instruction.parts, " ASSISTANT:"]
