"""The time to a second question's first token, with and without each cache.

    python -m benchmarks.encoder_caches [SCAN] [--llm NAME]

The LLM has its real weights, and the encoder and the projectors stand-ins. It fails unless every
way gives the same text.
"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from benchmarks.encoder_reference import seeded_encoder
from benchmarks.encoder_tools import median_seconds, parser, read_room
from llava3d_ros.model import EncodedScene, LanguageConfig, instructions
from llava3d_ros.model.dialogue import Dialogue, generate, spell
from llava3d_ros.model.instructions import Instruction
from llava3d_ros.model.llava3d import Llava3d

FIRST = "How many stools are at the counter?"
SECOND = "What color is the sofa in front of the television?"


@torch.no_grad()
def main(arguments: Sequence[str] | None = None) -> int:
    command = parser(__doc__)
    command.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    command.add_argument("--beams", type=int, default=1)
    options = command.parse_args(arguments)
    torch.manual_seed(0)
    room, encoder = read_room(options.scan), seeded_encoder().to(options.device)
    model = Llava3d.untuned(encoder, LanguageConfig(base_model=options.llm)).eval()
    model.llm.merge_adapter()
    encoded = encoder.encode(*room)
    dialogue = Dialogue(model, encoded)
    dialogue.answer(replace(instructions.question(FIRST), max_tokens=2))

    def read_everything(scene: EncodedScene, instruction: Instruction) -> str:
        request = model.embed(instructions.closing(instruction), scene)
        embeddings = torch.cat([model.embed_opening(scene), request])
        return spell(model.tokenizer, generate(model, embeddings, instruction))

    ways = {
        "no cache": lambda instruction: read_everything(encoder.encode(*room), instruction),
        "encoder cache": partial(read_everything, encoded),
        "both caches": lambda instruction: dialogue.answer(instruction).text,
    }
    question = replace(instructions.question(SECOND), beams=options.beams, max_tokens=16)
    texts = {way(question) for way in ways.values()}
    calls = {name: partial(way, replace(question, max_tokens=1)) for name, way in ways.items()}
    seconds = median_seconds(calls, options.runs, options.device)

    for name, time in seconds.items():
        print(f"{name}: {time * 1000:.0f} ms")
    neither, one, both = seconds.values()
    print(f"encoder cache {neither / one:.1f}x, LLM cache {one / both:.1f}x")
    print(f"together {neither / both:.1f}x")
    print(f"same text: {len(texts) == 1} {sorted(texts)}")
    return 0 if len(texts) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
