from dataclasses import replace

import pytest
import sentencepiece
import torch
from model.small_models import SMALL, random_room, small_model, write_qwen

from llava3d_ros.errors import RequestError
from llava3d_ros.model import LanguageConfig, SceneEncoder, instructions
from llava3d_ros.model.dialogue import Dialogue, generate, spell
from llava3d_ros.model.instructions import Slot
from llava3d_ros.model.llava3d import Example, Llava3d
from llava3d_ros.model.sampler import sample_mask

MARKUP = "is <image> by <loc>, [SEG] or </s><s>? é"
ANSWER = ["It is", Slot.SEG, "."]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("llm"))


@pytest.fixture(scope="module")
def scene(model):
    return model.encoder.encode(*random_room(0))


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    folder = write_qwen(tmp_path_factory.mktemp("qwen"))
    return Llava3d.untuned(SceneEncoder(SMALL), LanguageConfig(folder)).eval()


@pytest.fixture(params=["model", "qwen"])
def any_model(request):
    return request.getfixturevalue(request.param)


def test_the_prompt_is_the_released_one_stretch_by_stretch(model, scene):
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.tokenizer.definition)
    sample = sample_mask(scene, torch.arange(40))
    expected = [
        model.embed_ids([pieces.bos_id(), *pieces.encode("A chat. USER: ")]),
        model.connector.visual_projector(scene.tokens),
        model.embed_ids(pieces.encode("\nDescribe this object ")),
        model.connector.prompt_embedding(scene, sample),
        model.embed_ids(pieces.encode(" in the given 3D scene. ASSISTANT:")),
    ]
    request = model.embed(instructions.closing(instructions.caption()), scene, sample)
    assert torch.equal(torch.cat([model.embed_opening(scene), request]), torch.cat(expected))


def test_markup_in_a_users_text_stays_text(any_model):
    tokenizer = any_model.tokenizer
    ids = any_model.ids(instructions.closing(instructions.question(MARKUP)))
    assert not {tokenizer.start_id, tokenizer.end_id, tokenizer.seg_id} & set(ids)
    assert MARKUP in tokenizer.decode(ids)


@pytest.mark.parametrize("beams", [1, 5])
@torch.no_grad()
def test_the_cache_and_streaming_change_no_word(any_model, beams):
    model, scene = any_model, any_model.encoder.encode(*random_room(0))
    dialogue, texts = Dialogue(model, scene), set()
    for question in ["What is it?", MARKUP, "How many tables are there?"]:
        instruction = replace(instructions.question(question), beams=beams, max_tokens=12)
        request = model.embed(instructions.closing(instruction), scene)
        ids = generate(model, torch.cat([model.embed_opening(scene), request]), instruction)
        streamed = []
        text = dialogue.answer(instruction, on_text=streamed.append).text
        assert text == spell(model.tokenizer, ids)
        assert text.startswith("".join(streamed))
        assert len(streamed) >= len(ids)
        texts.add(text)
    assert len(texts) > 1


def test_no_three_tokens_repeat_where_that_is_barred(model, scene):
    def repeats(ngram):
        instruction = instructions.Instruction([], no_repeat_ngram=ngram, max_tokens=100)
        ids = generate(model, model.embed_opening(scene), instruction)
        triples = list(zip(ids, ids[1:], ids[2:], strict=False))
        return len(triples) - len(set(triples))

    assert repeats(0) > repeats(3) == 0


def test_a_cancelled_request_leaves_no_trace(model, scene):
    def cancel(_):
        raise InterruptedError

    dialogue = Dialogue(model, scene)
    instruction = replace(instructions.question("What is it?"), max_tokens=8)
    before = dialogue.answer(instruction).text
    with pytest.raises(InterruptedError):
        dialogue.answer(instructions.segmentation("a chair"), on_text=cancel)
    assert dialogue.answer(instruction).text == before


def test_a_request_that_is_too_long_is_refused(model, scene):
    with pytest.raises(RequestError, match="has room for"):
        Dialogue(model, scene).answer(instructions.question("word " * 600))


def test_a_batch_equals_its_examples_one_by_one(model, scene):
    other = model.encoder.encode(*random_room(1, 30))
    examples = [
        Example(scene, instructions.segmentation("the chair by the window"), ANSWER),
        Example(other, instructions.caption(), ["A table."], sample_mask(other, torch.arange(9))),
    ]
    batch, singles = model(examples), [model([example]) for example in examples]
    torch.testing.assert_close(batch.token_logits, torch.cat([one.token_logits for one in singles]))
    torch.testing.assert_close(batch.mask_logits, [one.mask_logits[0] for one in singles])
    assert [len(masks) for masks in batch.mask_logits] == [1, 0]


@pytest.mark.parametrize(
    ("tied", "encoding"), [(False, "ost"), (True, "pooling"), (False, "coordinates")]
)
def test_it_learns_and_then_answers_as_it_was_taught(tmp_path, tied, encoding):
    model = small_model(tmp_path, tied=tied, prompt_encoding=encoding)
    model.encoder.requires_grad_(False)
    xyz, rgb, superpoints = random_room(0)
    scene = model.encoder.encode(xyz * 10, rgb, superpoints)
    samples = [
        sample_mask(scene, (scene.cloud.superpoints == row).nonzero()[:, 0]) for row in (0, 26)
    ]
    examples = [
        Example(scene, instructions.segmentation("it"), ANSWER),
        Example(scene, instructions.caption(), ["A chat"], samples[0]),
        Example(scene, instructions.caption(), ["USER"], samples[1]),
    ]
    before = [
        table.weight.clone()
        for table in (model.llm.get_input_embeddings(), model.llm.get_output_embeddings())
    ]
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(60):
        prediction = model(examples)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            prediction.token_logits, prediction.token_targets
        ).backward()
        optimizer.step()

    after = model.llm.get_input_embeddings(), model.llm.get_output_embeddings()
    for old, new in zip(before, after, strict=True):
        assert (old != new.weight).any(1).nonzero().tolist() == [[model.tokenizer.seg_id]]
    dialogue = Dialogue(model, scene)
    answers = [dialogue.answer(example.instruction, example.sample) for example in examples]
    assert [answer.text for answer in answers] == ["It is [SEG] .", "A chat", "USER"]
    torch.testing.assert_close(answers[0].mask_logits, model(examples).mask_logits[0])
