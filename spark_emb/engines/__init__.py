"""How work runs: in this process, or on Spark. The stages see only `interface`."""
