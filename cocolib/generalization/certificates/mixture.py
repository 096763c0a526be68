"""A classifier that answers each input by one of several networks, drawn at random."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cocolib.core.contract.outputs import outputs_of


class Mixture(nn.Module):
    """Answers each input by one of its `networks`, drawn afresh in proportion to `counts`.

    Its true error is the mean of theirs, with those weights. The draws come from PyTorch's global
    generator, as dropout's do.
    """

    def __init__(self, networks: Sequence[nn.Module], counts: Sequence[int]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.counts = list(counts)
        self.eval()

    def draw(self, n: int, rng: torch.Generator | None = None) -> Tensor:
        """The index of the network that answers each of n inputs."""
        ends = torch.tensor(self.counts).cumsum(0)
        tickets = torch.rand(n, generator=rng, dtype=torch.float64) * ends[-1]
        return torch.bucketize(tickets, ends.double(), right=True)

    def forward(self, inputs: Tensor) -> Tensor:
        """For each input, the outputs of the network that is drawn for it."""
        drawn = self.draw(len(inputs)).to(inputs.device)
        parts = [
            outputs_of(self.networks[index], inputs[drawn == index])
            for index in drawn.unique().tolist()
        ]
        places = drawn.argsort(stable=True).argsort()
        return torch.cat(parts)[places]
