"""Tables of features that another program computed."""
