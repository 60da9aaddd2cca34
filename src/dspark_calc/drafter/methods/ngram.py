"""n-gram lookup: drafts whatever followed the last few tokens earlier in the prompt or the answer. No weights."""

from dspark_calc.drafter.model import Method

METHOD = Method(id="ngram", label="n-gram lookup", passes="none", usual_draft_tokens=5, most_draft_tokens=7)
