"""The terms that training's code looks up, or that several trainers share."""

from dspark_calc.core.results import Term

# Memory
WEIGHTS = Term("weights", "weights")
GRADIENTS = Term("gradients", "gradients")
OPTIMIZER = Term("optimizer", "optimizer")
ACTIVATIONS = Term("activations", "activations")
LOGITS = Term("logits", "logits")
UPDATE_BUFFERS = Term("update_buffers", "update buffers")
TARGET = Term("target", "target")
CAPTURE_SERVER = Term("capture_server", "capture server")

# Disk
CACHE = Term("cache", "cache")
CHECKPOINTS = Term("checkpoints", "checkpoints")
REGENERATED_TEXT = Term("regenerated_text", "regenerated text")

# FLOPs
OUTPUT_HEAD = Term("output_head", "output head")
MARKOV_HEAD = Term("markov_head", "Markov head")
CONFIDENCE_HEAD = Term("confidence_head", "confidence head")
HEADS = (OUTPUT_HEAD, MARKOV_HEAD, CONFIDENCE_HEAD)

# Time
EXCHANGE = Term("exchange_between_gpus", "exchange between GPUs")
CACHE_READS = Term("cache_reads", "cache reads")
