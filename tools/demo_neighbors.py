"""Show the neighbours of a colour and a food, or of two other words if the model lacks them."""

import sys

import spark_emb
from spark_emb.cli.main import main

if __name__ == "__main__":
    embedding = spark_emb.load(sys.argv[1])
    stand_ins = embedding.words[len(embedding) // 20 :]
    words = [word for word in ("red", "pizza") if word in embedding] + stand_ins[:2]
    sys.exit(main(["neighbors", sys.argv[1], "-k", "7", "--", *words[:2]]))
