"""The graph that lowerings build and passes rewrite."""
