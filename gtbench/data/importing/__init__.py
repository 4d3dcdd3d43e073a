"""From a user's own tables or arrays to an imported dataset. `api.import_dataset` is the way in."""
