"""A DeepFM on a log shaped like Criteo's: stopped, resumed, extended by a day, and served."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

import sparsefeed as sf
from sparsefeed.torch import Dataset, to_item

COUNTS, IDS = [f"I{number}" for number in range(1, 14)], [f"C{number}" for number in range(1, 27)]
SPEC = sf.Spec(
    {name: sf.Numeric(fill_missing="mean", transform="log1p", normalize="standard") for name in COUNTS}
    | {name: sf.Vocabulary(min_count=5, reserved=1) for name in IDS},  # a missing id is 0
    label="clicked",
    csv=sf.Csv(separator="\t", names=["clicked", *COUNTS, *IDS]),
)


def make_up_day(path, seed, ads):
    """C1 is a kind of user, and C2 the ad. Even users click on even ads, and odd ones on odd ads."""
    rng, rows = np.random.default_rng(seed), 15_000
    counts, ids = rng.geometric(0.1, (rows, len(COUNTS))), rng.integers(20, size=(rows, len(IDS)))
    ids[:, 1] = rng.integers(ads, size=rows)
    logits = np.log(counts[:, 0] / 7) + np.where(ids[:, 0] % 2 == ids[:, 1] % 2, 2, -4)
    cells = np.column_stack([counts.astype(str), np.char.mod("%08x", np.arange(ads))[ids]])
    cells[rng.random(cells.shape) < 0.03] = ""
    clicks = np.where(logits > rng.logistic(size=rows), "1", "0")
    np.savetxt(path, np.column_stack([clicks, cells]), fmt="%s", delimiter="\t")


class DeepFM(torch.nn.Module):
    def __init__(self, spec, size=8):
        super().__init__()
        # All features share one table. An id's row is its linear weight, then its factors.
        self.table = torch.nn.Embedding(sum(map(spec.width, IDS)), 1 + size)
        torch.nn.init.normal_(self.table.weight, std=0.01)
        inputs = len(COUNTS) + size * len(IDS)
        self.deep = torch.nn.Sequential(torch.nn.Linear(inputs, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def forward(self, item):
        rows = self.table(item.to_ids(shift=True))
        linear, factors = rows[..., 0], rows[..., 1:]
        pairs = (factors.sum(1) ** 2 - (factors**2).sum(1)) / 2
        deep = self.deep(torch.cat([item.dense, factors.flatten(1)], dim=1))
        return linear.sum(1) + pairs.sum(1) + deep[:, 0]


def train(model, spec, source, checkpoint, stop_at=None):
    """One epoch, or the rest of it if there is a checkpoint. `stop_at` stands in for a lost machine."""
    data = Dataset(spec, source, batch_size=256, shuffle_buffer=16_384)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    parts = {"model": model, "optimizer": optimizer, "data": data}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, weights_only=True).items():
            parts[name].load_state_dict(state)

    for step, item in enumerate(data, 1):
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(model(item), item.labels).backward()
        optimizer.step()
        if step % 25 == 0:
            torch.save({name: part.state_dict() for name, part in parts.items()}, checkpoint)
        if step == stop_at:
            break
    return model


def grown(model, spec):
    """No id moves when a spec is extended, so the table only gains rows at its end."""
    larger = DeepFM(spec)
    larger.deep = model.deep
    with torch.no_grad():
        larger.table.weight[: model.table.num_embeddings] = model.table.weight
    return larger


@torch.no_grad()
def predict(model, batch):
    return torch.sigmoid(model(to_item(batch))).numpy()


def auc(model, spec, source):
    batch = spec.transform(source)
    return roc_auc_score(batch.labels, predict(model, batch))


def serve(folder):
    """A server needs the saved spec and the weights. It scores one user against many ads."""
    spec = sf.Spec.load(folder / "clicks.spec")
    model = DeepFM(spec)
    model.load_state_dict(torch.load(folder / "clicks.pt", weights_only=True))

    user = {"C1": "00000003", "I1": 12}
    ads = [{"C2": f"{ad:08x}"} for ad in range(40)]
    chances = predict(model, spec.transform(ads, context=user))
    return [ads[row]["C2"] for row in np.argsort(-chances)[:5]]


def main(folder):
    days = [folder / f"day_{day}.tsv" for day in range(4)]
    for day, path in enumerate(days):
        make_up_day(path, seed=day, ads=20 if day < 2 else 40)
    spec = SPEC.fit(days[:2])

    # A run that is stopped, and resumed from its last checkpoint, ends where an unbroken one does.
    torch.manual_seed(0)
    unbroken = train(DeepFM(spec), spec, days[:2], folder / "unbroken.pt")
    torch.manual_seed(0)
    train(DeepFM(spec), spec, days[:2], folder / "stopped.pt", stop_at=60)
    model = train(DeepFM(spec), spec, days[:2], folder / "stopped.pt")
    same = all(map(torch.equal, model.parameters(), unbroken.parameters()))
    print(f"The resumed run has the same weights: {same}")
    before = auc(model, spec, days[3])

    # The next day brings new ads.
    extended = spec.extend(days[2])
    model = train(grown(model, extended), extended, days[2], folder / "extended.pt")
    print(f"New ads: {extended.width('C2') - spec.width('C2')}")
    print(f"AUC on the day after: {before:.3f} without them, {auc(model, extended, days[3]):.3f} with them")

    extended.save(folder / "clicks.spec")
    torch.save(model.state_dict(), folder / "clicks.pt")
    print("The best ads for an odd user:", *serve(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
