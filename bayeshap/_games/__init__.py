"""What is explained: each kind of problem, and the games that it gives."""
