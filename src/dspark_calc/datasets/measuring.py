"""Turns a scan's sample into lengths, a batch at a time. The caller runs the tokenizer, if there is one."""

import re
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from dspark_calc.acceptance import LOOKUP_DRAFT_TOKENS
from dspark_calc.core.errors import quoted
from dspark_calc.datasets.chat import ChatFormat, Part, plain_parts
from dspark_calc.datasets.language import language_of
from dspark_calc.datasets.layouts import Conversation, read_conversation
from dspark_calc.datasets.lookup import replay_lookup
from dspark_calc.datasets.sampling import ROW_COST_CHARACTERS, Scan
from dspark_calc.datasets.sandbox import TemplateRefusal
from dspark_calc.datasets.summary import DataSetSummary, Omissions, Sample, summarize

BATCH_CHARACTERS = 40_000
"""Small enough that an edit on the page hardly waits for one."""
_PIECE_CHARACTERS = 50_000
"""A tokenizer takes hundreds of bytes for each token of one text, so a long one goes in pieces."""
_SHORT_PART_CHARACTERS = 2000
"""A cut can add a token. Where the parts are shorter than this, that shows, and the whole text is counted too."""
_REPLAYED_TOKENS = 500_000
"""Of one conversation. Replaying n-gram lookup takes hundreds of bytes for each."""
_GLIMPSE_CHARACTERS = 40
# What a byte-level BPE of 100,000 tokens or more does, roughly: a token for a word or a long word's part, for three
# digits, for a few signs or for a run of white space. Other alphabets get shorter tokens, and Chinese about one a sign.
_ROUGH_TOKEN = re.compile(
    r"[ _.(]?(?:[A-Z]?[a-z]{1,10}|[A-Z]{1,4})|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n*|\s*\n| ?[\u00c0-\u07ff]{1,3}"
    r"|\s+(?=\s)|[\u3040-\u30ff]{1,2}|[\s\S]"
)
Tokens = Sequence[Hashable]


@dataclass(frozen=True)
class Batch:
    texts: list[str]
    """To be tokenized without adding special tokens. Without a tokenizer there are none."""
    share_done: float


Measuring = Generator[Batch, Sequence[Tokens], DataSetSummary]


def rough_tokens(text: str) -> list[str]:
    return _ROUGH_TOKEN.findall(text)


def measure(scan: Scan, tokenizer: str | None = None, chat: ChatFormat | None = None) -> Measuring:
    """Yields batches, is sent each one's tokens, and returns the summary. `tokenizer` is its name."""
    groups = scan.finish()
    rows = [(row.place, row.text, group.rows / len(group.kept), id(group)) for group in groups for row in group.kept]
    sampled = {place for place, *_ in rows}
    rows += [(place, text, 0.0, 0) for _, place, text in scan.longest if place not in sampled]
    total = sum(len(text) + ROW_COST_CHARACTERS for _, text, *_ in rows)
    omissions, samples, done = Omissions(), [], 0
    waiting: list[tuple[list[Part], str, float, int]] = []
    batched = 0
    for number, (place, text, weight, group) in enumerate(rows, 1):
        conversation = read_conversation(text)
        parts = _rendered(conversation, len(text), chat, omissions, place, weight)
        parts = list(_in_pieces(parts or plain_parts(conversation, framed=bool(chat) or tokenizer is None)))
        whole = "".join(part.text for part in parts)
        is_short = tokenizer is not None and len(whole) < min(_SHORT_PART_CHARACTERS * len(parts), _PIECE_CHARACTERS)
        waiting.append((parts, whole if is_short else "", weight, group))
        batched += len(text) + ROW_COST_CHARACTERS
        if batched < BATCH_CHARACTERS and number < len(rows):
            continue
        texts = [text for parts, whole, *_ in waiting for text in (whole, *(part.text for part in parts))]
        tokens = yield Batch([] if tokenizer is None else texts, done / total)
        results = iter(map(rough_tokens, texts) if tokenizer is None else tokens)
        for parts, _, weight, group in waiting:
            samples.append(_sample(parts, len(next(results)), islice(results, len(parts)), weight, group))
        waiting, done, batched = [], done + batched, 0
    return summarize(samples, scan, tokenizer, chat is not None, omissions)


def _rendered(
    conversation: Conversation, characters: int, chat: ChatFormat | None, omissions: Omissions, place: str, rows: float
) -> list[Part] | None:
    omissions.media_rows += rows * conversation.has_media
    if chat is None:
        return None
    try:
        parts = chat.parts(conversation, characters)
    except TemplateRefusal as refusal:
        omissions.refused_rows += rows
        omissions.refusal = omissions.refusal or f"{place}: {quoted(refusal)}"
        return None
    answers = "".join(part.text for part in parts if part.is_answer)
    thoughts = [message.get("thinking", "").strip()[:_GLIMPSE_CHARACTERS] for message in conversation.messages]
    calls = [call["function"] for message in conversation.messages for call in message.get("tool_calls", ())]
    omissions.reasoning_rows += rows * any(thought not in answers for thought in thoughts)
    omissions.tool_call_rows += rows * any(str(call.get("name", "")) not in answers for call in calls)
    return parts


def _in_pieces(parts: list[Part]) -> Iterator[Part]:
    for text, is_answer in parts:
        for start in range(0, len(text), _PIECE_CHARACTERS):
            yield Part(text[start : start + _PIECE_CHARACTERS], is_answer)


def _sample(parts: list[Part], whole_tokens: int, part_tokens: Iterator[Tokens], rows: float, group: int) -> Sample:
    tokens: list[Hashable] = []
    answers: list[tuple[int, int]] = []
    count = 0
    for part, own in zip(parts, part_tokens, strict=True):
        start, count = count, count + len(own)
        tokens += own if start < _REPLAYED_TOKENS else ()
        if part.is_answer:
            answers.append((answers.pop()[0] if answers and answers[-1][1] == start else start, count))
    replayed = [(start, min(end, len(tokens))) for start, end in answers]
    decoded, steps = replay_lookup(tokens, replayed, LOOKUP_DRAFT_TOKENS)
    # What the cuts added is taken off the start, so that each answer keeps its length.
    added = count - whole_tokens if whole_tokens else 0
    spans = tuple((max(start - added, 0), max(end - added, 0)) for start, end in answers)
    language = language_of(max((part.text for part in parts if part.is_answer), key=len, default=""))
    return Sample(rows, group, count - added, spans, decoded, steps, language)
