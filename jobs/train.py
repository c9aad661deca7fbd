"""spark-submit jobs/train.py INPUT... --output MODEL: takes the arguments of `spark-emb train`."""

import sys

from spark_emb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
