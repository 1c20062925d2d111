"""The entry points: check the options, describe the problem, run the loop."""
