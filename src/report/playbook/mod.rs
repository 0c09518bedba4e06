//! Task results and the recap of a playbook.
