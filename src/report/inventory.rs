//! The inventory as a list, a host or a graph.
