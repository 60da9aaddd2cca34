"""Whatever drafts the tokens, reduced to the passes that it makes in a round."""

from dataclasses import dataclass

from dspark_calc.forward.network import Network, mtp_network


@dataclass(frozen=True, kw_only=True)
class Proposer:
    network: Network
    captured_layers: int
    markov_params: float = 0
    """Multiplied at each Markov step: the table that projects onto the vocabulary."""
    token_by_token: bool = False
    """MTP and EAGLE-3 make one pass for each token; DSpark and DFlash make one for the block."""

    @property
    def is_lookup(self) -> bool:
        """It copies from the context, and makes no pass."""
        return self.network.layers == 0


LOOKUP = Proposer(network=Network(dense_params=0, head_params=0, bits=16, layers=0, hidden_size=0), captured_layers=0)


def mtp_proposer(target: Network) -> Proposer:
    return Proposer(network=mtp_network(target), captured_layers=1, token_by_token=True)
