"""Streams a Criteo-style TSV, which has no header, into a PyTorch model with embedding bags."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import sparsefeed as sf
from sparsefeed.torch import Dataset

COUNTS, IDS = [f"count_{i}" for i in range(13)], [f"id_{i}" for i in range(26)]
SPEC = sf.Spec(
    {name: sf.Numeric(fill_missing=0, transform="log1p") for name in COUNTS}
    | {name: sf.Hashed(1000) for name in IDS},
    label="clicked",
    csv=sf.Csv(separator="\t", names=["clicked", *COUNTS, *IDS]),
)


def make_up_log(path, rows, seed):
    """Clicks depend on one count and two ids. A twentieth of the cells are empty."""
    rng = np.random.default_rng(seed)
    counts, ids = rng.geometric(0.1, (rows, len(COUNTS))), rng.integers(40, size=(rows, len(IDS)))
    logits = 2 * np.log(counts[:, 0] / 7) + 4 * (ids[:, 0] % 2 - ids[:, 1] % 2)
    cells = np.column_stack([counts.astype(str), np.array([f"{i**5:08x}" for i in range(40)])[ids]])
    cells[rng.random(cells.shape) < 0.05] = ""
    clicks = logits > rng.logistic(size=rows)
    path.write_text("".join("\t".join([f"{y:d}", *row]) + "\n" for y, row in zip(clicks, cells, strict=True)))


class Model(torch.nn.Module):
    def __init__(self, size=4):
        super().__init__()
        bags = {name: torch.nn.EmbeddingBag(SPEC.width(name), size, mode="sum") for name in IDS}
        self.bags = torch.nn.ModuleDict(bags)
        for bag in bags.values():
            torch.nn.init.normal_(bag.weight, std=0.01)
        inputs = len(COUNTS) + size * len(IDS)
        self.top = torch.nn.Sequential(torch.nn.Linear(inputs, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))

    def forward(self, item):
        pooled = [bag(**item.sparse[name]) for name, bag in self.bags.items()]
        return self.top(torch.cat([item.dense, *pooled], dim=1))[:, 0]


def main(folder):
    make_up_log(folder / "train.tsv", 20_000, seed=0)
    make_up_log(folder / "test.tsv", 2000, seed=1)

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    train = Dataset(SPEC, folder / "train.tsv", batch_size=512, shuffle_buffer=10_000)
    loader = torch.utils.data.DataLoader(train, batch_size=None, num_workers=1)
    for epoch in range(2):
        train.set_epoch(epoch)
        for item in loader:
            item = item.to(device)
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(model(item), item.labels).backward()
            optimizer.step()

    with torch.no_grad():
        test = Dataset(SPEC, folder / "test.tsv", batch_size=4096)
        right = torch.cat([(model(item.to(device)).cpu() > 0) == item.labels for item in test])
    print(f"Accuracy: {right.float().mean():.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
