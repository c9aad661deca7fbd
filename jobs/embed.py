"""spark-submit jobs/embed.py MODEL INPUT... --output TABLE: takes the arguments of `spark-emb embed`."""

import sys

from spark_emb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["embed", *sys.argv[1:]]))
