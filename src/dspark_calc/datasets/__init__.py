"""A user's conversations, from bytes to lengths. The caller brings the bytes and runs the tokenizer.

bytes ─> rows, tables ─> layouts, messages ─> sampling ─> chat (in the sandbox) ─> measuring ─> summary
"""
