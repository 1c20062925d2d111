"""Tables as trees of plain data, which saved files hold."""
