"""The promises that every plugin has to keep, as checks that anyone can run."""
