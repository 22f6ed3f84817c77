"""One module per kernel family: what it computes, and how to dispatch that."""
