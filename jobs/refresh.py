"""spark-submit jobs/refresh.py INPUT... --store STORE --run-id ID: takes the arguments of `spark-emb refresh`."""

import sys

from spark_emb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["refresh", *sys.argv[1:]]))
