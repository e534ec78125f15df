"""Train RecTools' SASRec in its own environment, and list everyone's top items as it goes.

Usage: sasrec_runner.py EDGES OUT TOP SECONDS. After every epoch, row u of the NPY file OUT is
user u's list, and a line of JSON says how long the training has taken.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from pytorch_lightning import seed_everything
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

MOST_EPOCHS = 200
# The original's small network, with a softmax over all items. Padding costs as much as events do,
# and few of Beauty's users have more than 20.
SETTINGS = {
    "n_blocks": 2,
    "n_heads": 1,
    "n_factors": 64,
    "dropout_rate": 0.5,
    "session_max_len": 20,
    "loss": "softmax",
    "lr": 0.001,
    "batch_size": 128,
}


def main(edges: str, out: str, top: int, most_seconds: float) -> None:
    started = time.perf_counter()
    seed_everything(0, verbose=False)
    events = pd.read_csv(edges, sep="\t", names=[Columns.User, Columns.Item, Columns.Datetime])
    dataset, model = Dataset.construct(events.assign(weight=1)), SASRecModel(**SETTINGS)
    users = np.arange(events[Columns.User].max() + 1)
    for epochs in range(1, MOST_EPOCHS + 1):
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        seconds = time.perf_counter() - started
        lists = model.recommend(users, dataset, top, filter_viewed=True)
        np.save(out, lists.pivot(index=Columns.User, columns=Columns.Rank, values=Columns.Item))
        print(json.dumps({"epochs": epochs, "seconds": seconds}), flush=True)
        if seconds > most_seconds:
            return
        started = time.perf_counter() - seconds


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
