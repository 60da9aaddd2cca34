"""A network's forward pass: the work of prefill and of decode, and the time that it takes on a cluster."""

from dspark_calc.forward.network import Network, mtp_network, network_of, target_network
from dspark_calc.forward.timing import server_tokens_per_second
from dspark_calc.forward.weights import Weights, weights_of

__all__ = [
    "Network",
    "Weights",
    "mtp_network",
    "network_of",
    "server_tokens_per_second",
    "target_network",
    "weights_of",
]
