"""The nested loop: the only code that decides who is trained on and who is tested."""
