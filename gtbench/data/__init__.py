"""From a dataset to the graph that methods meet: downloads, caching, splits and scaling."""
