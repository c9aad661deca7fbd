import sys

from spark_emb.cli.main import main

sys.exit(main())
