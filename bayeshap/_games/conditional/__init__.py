"""Conditional removal: each background row is moved to a draw given the kept cells.

The move is a fixed function of the row, the background row and the coalition, and no move at all
where nothing is kept. So the game stays a mean over the background, and every estimator works.
"""
