"""One run: training lanes, replay, checkpoint choice and prediction."""
