//! Joins the inventory to SSH: a host's variables in, a connection out.
