"""From a request to results: planning, executing and scoring."""
