"""One partition's work, and the rule that averages partitions."""
