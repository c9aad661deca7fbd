"""spark-submit jobs/neighbors.py MODEL --all --output TABLE: takes the arguments of `spark-emb neighbors`."""

import sys

from spark_emb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["neighbors", *sys.argv[1:]]))
