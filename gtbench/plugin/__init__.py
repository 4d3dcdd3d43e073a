"""What a plugin is: the four bases, their parameters, and the registry."""
