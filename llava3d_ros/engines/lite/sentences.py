"""Reads a referring sentence as a target, and clues that tie it to other things."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from llava3d_ros.engines.lite import lexicon
from llava3d_ros.engines.lite.vocabulary import Vocabulary, singular
from llava3d_ros.grounding.relations import Relation

_LONGEST_RELATION = max(len(words.split()) for words in lexicon.RELATIONS)
_MAX_DEPTH = 3
_MAX_CLUES = 8


@dataclass(eq=False)
class Clue:
    relation: Relation
    anchors: list["Phrase"]
    """Empty when the anchor is the asker."""
    required: bool
    """In "the cup on the desk" the clue picks the cup out. In "it is on the desk" it only helps."""
    negated: bool = False


@dataclass(eq=False)
class Phrase:
    name: str = ""
    """The noun, with any nouns that qualify it. Empty for "anything"."""
    adjectives: list[str] = field(default_factory=list)
    colors: list[str] = field(default_factory=list)
    described_colors: list[str] = field(default_factory=list)
    """Colours from a later remark, which only help."""
    count: int | None = 1
    """None for all that match."""
    extreme: str = ""
    tendencies: list[str] = field(default_factory=list)
    clues: list[Clue] = field(default_factory=list)

    @property
    def wording(self) -> str:
        return " ".join([*self.colors, *self.adjectives, self.name or "object"])


@dataclass
class _Chunk:
    kind: str
    """phrase, quality, relation, side, pronoun, speaker, place, copula, conjunction or negation."""
    words: str
    phrase: Phrase = field(default_factory=Phrase)


def tokenize(text: str) -> list[str]:
    text = text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"\b(left|right|top|bottom)[- ]most\b", r"\1most", text)
    text = re.sub(r"\b(it|that|there|what|where) ?'s\b", r"\1 is", text)
    text = re.sub(r"'s\b", "", text)  # "the cat's bowl" is a cat bowl
    return re.findall(r"\w+'t|[^\W_]+|[,.;!?]", text)


def parse(text: str, vocabulary: Vocabulary) -> Phrase:
    sentences = [
        list(_chunks(part.split(), vocabulary))
        for part in re.split(r"[.;!?]", " ".join(tokenize(text)))
    ]
    subjects = [chunk for chunks in sentences for chunk in _ungoverned(chunks)]
    named = [chunk for chunk in subjects if chunk.phrase.name]
    # "The object is a chair" is about a chair, but "the thing with a cup on it" is not about a cup.
    head = next(iter(named + subjects), None)
    if head:
        for chunks in sentences:
            _attach(chunks, head)
        target = head.phrase
        del target.clues[_MAX_CLUES:]
        if target.name or target.clues or target.colors or target.extreme or target.count is None:
            return target
    # Such as "something to sit on": the embedding model can make what it will of all the words.
    words = [word for word in tokenize(text) if word.isalnum() and word not in lexicon.DETERMINERS]
    return Phrase(" ".join(words) or text.strip())


def _ungoverned(chunks: list[_Chunk]) -> Iterator[_Chunk]:
    for index, chunk in enumerate(chunks):
        if chunk.kind == "phrase" and not (index and chunks[index - 1].kind == "relation"):
            yield chunk


def _chunks(words: list[str], vocabulary: Vocabulary) -> Iterator[_Chunk]:
    at, pending, every = 0, None, False
    while at < len(words):
        word, following = words[at], words[at + 1 : at + 2]
        chunk, length = None, 1
        if relation := _relation_at(words, at):
            chunk, length = _Chunk("relation", relation), len(relation.split())
        elif following and word in ("my", "your", "our", "its") and following[0] in lexicon.SIDES:
            chunk, length = _Chunk("its side" if word == "its" else "side", following[0]), 2
        elif word in lexicon.PLACES | lexicon.QUANTITIES and following == ["of"]:
            length, every = 2, every or (word in lexicon.QUANTITIES and word in ("row", "group"))
        elif word in ("that", "which") and following and following[0] in lexicon.COPULAS:
            length = 2  # "the cup that is on the desk" picks out as "the cup on the desk" does
        elif word == "right" and words[at - 1] != "the" and _relation_at(words, at + 1):
            pass  # "right next to"
        elif word in lexicon.EVERY:
            length, every = 1 + (following == ["of"]), True
        elif word in lexicon.DETERMINERS and not (word == "one" and not _content(following)):
            pass
        elif kind := _function_of(word):
            chunk = _Chunk(kind, word)
        elif word not in lexicon.FILLERS or _is_noun(words, at, vocabulary):
            length = _phrase_length(words, at, vocabulary)
            chunk = _phrase(words[at : at + length], every, vocabulary)
            every = False
        at += length
        if chunk is None:
            continue
        # In "to the left of" and "on the side of", only the last preposition counts.
        if pending and (chunk.kind != "relation" or pending.words in ("with", "has", "have")):
            yield pending
        pending = chunk if chunk.kind == "relation" else None
        if not pending:
            yield chunk


def _is_noun(words: list[str], at: int, vocabulary: Vocabulary) -> bool:
    """Tells "the can" from "can you"."""
    if at and words[at - 1] in ("a", "the") and vocabulary.kinds(words[at]):
        return True
    return at + 1 < len(words) and bool(vocabulary.kinds(" ".join(words[at : at + 2])))


def _relation_at(words: list[str], at: int) -> str:
    for length in range(_LONGEST_RELATION, 0, -1):
        if (text := " ".join(words[at : at + length])) in lexicon.RELATIONS:
            return text
    return ""


def _function_of(word: str) -> str:
    for kind, words in (
        ("pronoun", lexicon.PRONOUNS),
        ("speaker", lexicon.SPEAKER),
        ("copula", lexicon.COPULAS),
        ("conjunction", lexicon.CONJUNCTIONS),
        ("negation", lexicon.NEGATIONS),
    ):
        if word in words:
            return kind
    return ""


def _content(words: list[str]) -> bool:
    return bool(words) and not (
        _function_of(words[0])
        or words[0] in lexicon.FILLERS | lexicon.DETERMINERS | lexicon.EVERY
        or words[0] in lexicon.RELATIONS
    )


def _is_adjective(word: str) -> bool:
    tables = (
        lexicon.COLORS,
        lexicon.ADJECTIVES,
        lexicon.EXTREMES,
        lexicon.TENDENCIES,
        lexicon.NUMBERS,
    )
    return any(word in table for table in tables)


def _phrase_length(words: list[str], start: int, vocabulary: Vocabulary) -> int:
    end = start + 1
    while end < len(words):
        word, previous, rest = words[end], words[end - 1], words[end + 1 :]
        listed = [
            stop
            for stop in (end + 2, end + 1)
            if stop <= len(words) and vocabulary.kinds(" ".join(words[end - 1 : stop]))
        ]
        if listed:  # "chest of drawers", "tv stand"
            end = listed[0]
        elif word in (",", "and") and _is_adjective(previous) and _content(rest):
            end += 1
        elif word == "one" and _is_adjective(previous):
            return end + 1 - start
        elif not _content([word]) or _relation_at(words, end):
            break
        elif (
            vocabulary.kinds(previous)
            and not _is_adjective(previous)
            and not vocabulary.kinds(word)
            and (_is_adjective(word) or (rest and word.endswith(("s", "ed", "ing", "ly"))))
        ):
            break  # the noun is over, and this is a verb or the start of something else
        else:
            end += 1
    return end - start


def _phrase(words: list[str], every: bool, vocabulary: Vocabulary) -> _Chunk:
    phrase = Phrase()
    nouns: list[str] = []
    for index, word in enumerate(words):
        last = index == len(words) - 1
        if nouns or (
            vocabulary.kinds(" ".join(words[index:]))
            and (not last or index == 0 or not _is_adjective(word))
        ):
            nouns.append(word)
        elif word in lexicon.COLORS:
            phrase.colors.append(lexicon.COLORS[word])
        elif word in lexicon.EXTREMES:
            phrase.extreme = lexicon.EXTREMES[word]
        elif word in lexicon.TENDENCIES:
            phrase.tendencies.append(lexicon.TENDENCIES[word])
        elif word in lexicon.NUMBERS:
            phrase.count = lexicon.NUMBERS[word]
        elif word in lexicon.ADJECTIVES or (
            not last and any(_is_adjective(later) for later in words[index + 1 : -1])
        ):
            phrase.adjectives += [word] if word not in (",", "and") else []
        elif word not in (",", "and"):
            nouns.append(word)
    head = nouns[-1] if nouns else ""
    if head in lexicon.ROOM_PLACES:
        return _Chunk("place", lexicon.ROOM_PLACES[head], phrase)
    if head in lexicon.ROOMS:
        return _Chunk("place", "", phrase)
    if not nouns or head in lexicon.PLACES or head == "one":
        return _Chunk("quality", "", phrase)
    if head not in lexicon.ANYTHING:
        phrase.name = " ".join(nouns)
    many = (singular(head) != head and "of" not in nouns) or head in (
        "people",
        "everything",
        "what",
        "stuff",
    )
    if phrase.count == 1 and (every or many) and not phrase.extreme:
        phrase.count = None
    return _Chunk("phrase", head, phrase)


def _attach(chunks: list[_Chunk], head: _Chunk) -> None:
    """Add one sentence's clues to the target."""
    target = head.phrase
    required = False  # true from the target's own words to the end of its clause
    chain: list[Phrase] = []  # anchors that a further clue could be about
    other: Phrase | None = None  # the subject, when it is not the target
    negated = False
    for index, chunk in enumerate(chunks):
        previous = chunks[index - 1] if index else _Chunk("", "")
        governed = previous.kind == "relation"
        relation = lexicon.RELATIONS[previous.words] if governed else Relation.NEAR
        firm = required and governed and previous.words not in lexicon.VAGUE_RELATIONS
        if chunk is head:
            required, other, chain = True, None, []
        elif chunk.kind == "negation":
            negated = True
            continue
        elif chunk.kind == "relation":
            continue
        elif chunk.kind == "copula":
            required, chain = False, []
        elif chunk.kind == "conjunction":
            required, chain = required and chunk.words == "and", []
        elif chunk.kind == "side" or (chunk.kind == "speaker" and governed):
            side = lexicon.SIDES.get(chunk.words, relation)
            if chunk.kind == "side" or previous.words not in lexicon.VAGUE_RELATIONS:
                target.clues.append(Clue(side, [], required, negated))
        elif chunk.kind in ("pronoun", "its side"):
            if chunk.kind == "its side":
                relation = lexicon.SIDES[chunk.words]
            if not (governed or chunk.kind == "its side"):
                other, chain = None, []
            elif about := chain[-1] if chain else other:  # "with a cup on it"
                was_negated = any(about in clue.anchors and clue.negated for clue in target.clues)
                target.clues = [clue for clue in target.clues if about not in clue.anchors]
                target.clues.append(Clue(relation.inverse, [about], firm, was_negated))
        elif chunk.kind in ("place", "quality"):
            if other is None and not (chain and chunk.kind == "quality" and not governed):
                _describe(chain[-1] if chain else target, chunk, required and not chain)
        elif not governed and (not chunk.phrase.name or _same_noun(chunk, head)):
            other, chain = None, []
            _describe(target, chunk, False)
        elif not governed and previous.words == "and" and _open_between(target):
            target.clues[-1].anchors.append(chunk.phrase)
        else:
            if not governed and not negated:
                other, required = chunk.phrase, False
            if chain and governed and len(chain) < _MAX_DEPTH:
                # "the cup on the desk by the door": the desk is by the door, or else the cup is.
                chain[-1].clues.append(Clue(relation, [chunk.phrase], False, negated))
                firm = False
            firm = firm or (required and negated)
            relation = relation if other is None else Relation.NEAR
            target.clues.append(Clue(relation, [chunk.phrase], firm, negated))
            chain.append(chunk.phrase)
        negated = False


def _same_noun(a: _Chunk, b: _Chunk) -> bool:
    return singular(a.words) == singular(b.words) and not {"other", "another"} & {
        *a.phrase.adjectives
    }


def _open_between(target: Phrase) -> bool:
    return [(clue.relation, len(clue.anchors)) for clue in target.clues[-1:]] == [
        (Relation.BETWEEN, 1)
    ]


def _describe(phrase: Phrase, chunk: _Chunk, required: bool) -> None:
    """Add a remark that names no other object: "is red", "in the corner", "on the left"."""
    if chunk.kind == "place":
        phrase.tendencies += [chunk.words] if chunk.words else []
        return
    (phrase.colors if required else phrase.described_colors).extend(chunk.phrase.colors)
    phrase.extreme = phrase.extreme or chunk.phrase.extreme
    phrase.tendencies += chunk.phrase.tendencies
