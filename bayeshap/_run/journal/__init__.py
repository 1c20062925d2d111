"""The checkpoint's file: the model's answers, found by their inputs."""
