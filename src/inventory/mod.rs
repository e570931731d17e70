//! Ansible's sources, variables and patterns, to a list of hosts.
