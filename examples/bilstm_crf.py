"""Train a BiLSTM tagger with and without a CRF layer, and score both.

    python examples/bilstm_crf.py train.txt test.txt --epochs 6

The files are CoNLL columns or CoNLL-U. Without them it learns a few sentences of its own.
"""

import argparse
from collections import Counter

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

import pgm
from pgm.nn import CRF

TOY = (
    [
        each.split()
        for each in ["Ada Lovelace met Babbage", "we met in New York", "Babbage left London"]
    ]
    * 60,
    [each.split() for each in ["B-PER I-PER O B-PER", "O O O B-LOC I-LOC", "B-PER O B-LOC"]] * 60,
)


def views(word):
    case = "X" if word[0].isupper() else "d" if any(map(str.isdigit, word)) else "x"
    return [
        ("word", word.lower()),
        ("suffix", word[-3:].lower()),
        ("end", word[-2:].lower()),
        ("case", case),
    ]


class Tagger(nn.Module):
    def __init__(self, x, y, has_crf):
        super().__init__()
        counts = Counter(view for sentence in x for word in sentence for view in views(word))
        self.numbers = {
            view: n for n, view in enumerate((view for view in counts if counts[view] > 1), 1)
        }
        self.labels = sorted({label for labels in y for label in labels})
        self.embed = nn.Sequential(
            nn.Embedding(len(self.numbers) + 1, 32), nn.Flatten(2), nn.Dropout(0.3)
        )
        self.lstm = nn.LSTM(4 * 32, 100, batch_first=True, bidirectional=True)
        self.scores = nn.Sequential(nn.Dropout(0.3), nn.Linear(200, len(self.labels)))
        self.crf = CRF(len(self.labels), batch_first=True) if has_crf else None

    def emissions(self, x):
        rows = [
            torch.tensor([[self.numbers.get(view, 0) for view in views(word)] for word in each])
            for each in x
        ]
        embedded = self.embed(pad_sequence(rows, batch_first=True))
        hidden = self.lstm(
            pack_padded_sequence(embedded, list(map(len, x)), True, enforce_sorted=False)
        )[0]
        hidden, lengths = pad_packed_sequence(hidden, batch_first=True)
        return self.scores(hidden), torch.arange(hidden.shape[1]) < lengths[:, None]

    def loss(self, x, y):
        emissions, _ = self.emissions(x)
        tags = pad_sequence(
            [torch.tensor(list(map(self.labels.index, each))) for each in y],
            True,
            padding_value=-100,
        )
        if self.crf:
            return -self.crf(emissions, tags, reduction="token_mean")
        return nn.functional.cross_entropy(emissions.flatten(0, 1), tags.flatten())

    @torch.no_grad()
    def predict(self, x):
        emissions, mask = self.emissions(x)
        if self.crf:
            paths = self.crf.decode(emissions, mask)
        else:
            paths = [row[on].tolist() for row, on in zip(emissions.argmax(-1), mask, strict=True)]
        return [[self.labels[tag] for tag in path] for path in paths]


def trained(x, y, has_crf, n_epochs):
    torch.manual_seed(0)
    tagger, batches = Tagger(x, y, has_crf), range(0, len(x), 32)
    optimiser = torch.optim.Adam(tagger.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 0.02, total_steps=n_epochs * len(batches)
    )
    for _ in range(n_epochs):
        for rows in torch.randperm(len(x)).split(32):
            optimiser.zero_grad()
            tagger.loss([x[row] for row in rows], [y[row] for row in rows]).backward()
            optimiser.step()
            schedule.step()
    return tagger.eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", nargs="?")
    parser.add_argument("test", nargs="?")
    parser.add_argument("--epochs", type=int, default=6)
    arguments = parser.parse_args()
    if arguments.train and not arguments.test:
        parser.error("give a test file too")
    train, (x, y) = (
        pgm.load_corpus(path) if path else TOY for path in (arguments.train, arguments.test)
    )
    for has_crf in (False, True):
        tagger = trained(*train, has_crf, arguments.epochs)
        predicted = [
            labels
            for first in range(0, len(x), 256)
            for labels in tagger.predict(x[first : first + 256])
        ]
        result = pgm.metrics.evaluate(y, predicted)
        f1 = f", entity F1 {100 * result.entities.f1:.2f}" if result.by_kind else ""
        print(
            f"{'with' if has_crf else 'without'} the CRF layer: "
            f"accuracy {100 * result.accuracy:.2f}%{f1}"
        )
