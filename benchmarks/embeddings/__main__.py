"""`make bench-embeddings`: the rate of training, and the race with PyTorch-BigGraph."""

from benchmarks.embeddings import race, training_speed
from benchmarks.harness import main

if __name__ == "__main__":
    main(
        {
            "roofline": training_speed.roofline,
            "threads": training_speed.threads,
            "precision": training_speed.precision,
            "same-work": race.same_work,
            "time-to-mrr": race.time_to_mrr,
            "time-to-recall": race.time_to_recall,
        }
    )
