"""A generated corpus with a known answer: words of one topic occur together, and with no others."""

import numpy as np
import pandas as pd

TOPICS = {
    "colour": "red blue green yellow purple orange".split(),
    "food": "pizza pasta sushi burger tacos curry".split(),
    "pet": "dog cat puppy kitten rabbit hamster".split(),
    "city": "london paris tokyo berlin madrid lisbon".split(),
    "sport": "football tennis cricket hockey rugby golf".split(),
    "weather": "rain snow fog hail sleet thunder".split(),
}
TOPIC_OF = {word: topic for topic, words in TOPICS.items() for word in words}
FILLERS = [f"w{number}" for number in range(100)]
SMALL = {"dim": 16, "epochs": 3, "sample": 0, "quiet": True}


def documents(count=3000, seed=0, topics=TOPICS):
    random, groups = np.random.default_rng(seed), list(topics.values())
    return [
        " ".join(random.permutation([*random.choice(groups[i % len(groups)], 5), *random.choice(FILLERS, 5)]))
        for i in range(count)
    ]


def purity(embedding):
    """The share of the topic words' three nearest neighbours that are of the same topic."""
    nearest = embedding.neighbors(list(TOPIC_OF), k=3)
    pairs = [(word, other) for word, found in zip(TOPIC_OF, nearest, strict=True) for other, _ in found]
    return np.mean([TOPIC_OF.get(other) == TOPIC_OF[word] for word, other in pairs])


def counts(embedding):
    return dict(zip(embedding.words, embedding.vocabulary.counts.tolist(), strict=True))


def events(sessions=1500, seed=0):
    """Each user buys from one shelf of eight items, numbered from 1000. The rows are shuffled."""
    random, users = np.random.default_rng(seed), np.arange(sessions).repeat(6)
    items = 1000 + 8 * (users % 25) + random.integers(8, size=len(users))
    frame = pd.DataFrame({"user": users + seed * sessions, "item": items, "time": np.arange(len(users))})
    return frame.sample(frac=1, random_state=seed)
