"""The records of the social networks, a file for each."""

from spark_emb.reading.json.networks.bluesky import BLUESKY
from spark_emb.reading.json.networks.mastodon import MASTODON
from spark_emb.reading.json.networks.reddit import REDDIT
from spark_emb.reading.json.networks.twitter import TWITTER

NETWORKS = BLUESKY, MASTODON, REDDIT, TWITTER  # Twitter's shapes come last, since any record with a text fits them

__all__ = ["NETWORKS", "TWITTER"]
