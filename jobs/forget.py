"""spark-submit jobs/forget.py STORE WORD...: takes the arguments of `spark-emb forget`, with your catalog at hand."""

import sys

from spark_emb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["forget", *sys.argv[1:]]))
