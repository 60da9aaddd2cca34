"""Short answers to what people ask before they train a drafter."""

from functools import cache

from dspark_calc.render.blocks import Paragraph, Section

_QUESTIONS = {
    "cost": (
        "What does training cost?",
        "Mostly GPU hours, then storage for the cache for as long as you hold it. The hours grow with samples, epochs "
        "and anchors (the places in a sample where a block of tokens is drafted), and with the target's width and "
        "vocabulary. Its depth and its experts count only when the target itself runs.",
        "Regenerating the data is a bill of its own. Switch it off only if the target wrote your answers.",
    ),
    "cache": (
        "Why is the cache so large, and how do I shrink it?",
        "The drafter learns from the target's hidden states. Offline capture stores them for every token: one vector "
        "of the target's width for each captured layer, and one more for its output. A token that was a few bytes of "
        "text becomes tens of kilobytes.",
        "Capture fewer layers, use fewer or shorter samples, or choose a trainer that stores no padding. Online "
        "capture stores nothing, but runs the target again in every epoch. Fewer epochs or anchors do not shrink it.",
    ),
    "one-gpu": (
        "Is one GPU enough?",
        "If the plan fits on it and you can wait. More GPUs mainly buy time: each works on whole samples, so its "
        "logits (a score for every token of the vocabulary, at every drafted position) stay as large. Fewer anchors "
        "or a trainer with a leaner loss is what lowers the peak.",
        "The target must also fit while its hidden states are captured, which can take more memory than training.",
    ),
    "time": (
        "How long does it take?",
        "Samples times epochs times the time for one sample, shared among the GPUs, unless the disk or online capture "
        "is slower still. Much of a sample's time goes on moving logits through memory, so bandwidth counts as much "
        "as TFLOPS.",
        "Most of the gain in accepted length comes in the first few epochs. Once a run has begun, enter its step "
        "time under Calibrate for a closer figure.",
    ),
    "regenerate": (
        "Why must the data be regenerated?",
        "A drafted token is accepted only where the target would have written it. Answers by people or by another "
        "model teach the drafter another voice, and fewer of its tokens are accepted. So keep the prompts, and have "
        "the target answer them.",
        "Do so in the mode that you will serve: the same chat template and sampling, with thinking on or off. "
        "Thinking makes answers much longer, and the cache with them.",
    ),
    "targets": (
        "Which targets work, and can I reuse a drafter?",
        "The method suits any model that writes one token after another and whose hidden states you can read. Each "
        "trainer ships support for only some families; a notice says when yours is not among them.",
        "A drafter reads one model's hidden states and borrows its embedding and output head. Still, a fine-tune "
        "or a quantized copy usually needs no drafter of its own. On 4-bit copies, published drafters kept 87 to "
        "103% of their accepted length. A light fine-tune probably loses about a tenth, but that is barely measured.",
        "After heavy further training the base's drafter can be useless, and yet a good warm start. Say how your "
        "model relates to its base, try the base's drafter first, and measure. The output stays right with any "
        "drafter, since the target checks every token.",
    ),
    "serving": (
        "What does this say about serving?",
        "The accepted length: the tokens that one round yields. The speedup also depends on your hardware and on "
        "how many users share it. A busy server has little spare compute for checking drafts, and can get slower.",
        "The Serve view estimates that, and Payback sets it against the cost here. Look at both before you train.",
    ),
}


@cache
def questions_section() -> Section:
    answers = [
        Section(f"question-{id}", question, [Paragraph(text) for text in paragraphs], folded=True)
        for id, (question, *paragraphs) in _QUESTIONS.items()
    ]
    return Section("questions", "Questions", answers, folded=True)
