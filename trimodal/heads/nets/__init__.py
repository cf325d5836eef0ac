"""The torch side of the networks. Every tensor has a first axis of members: separate networks of one shape."""
