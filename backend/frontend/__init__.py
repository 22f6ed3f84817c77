"""From the nodes of an edge program to the graph."""
