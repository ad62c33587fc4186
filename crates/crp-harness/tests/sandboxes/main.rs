//! The built-in sandboxes, with real bubblewrap and a real `sshd` on loopback.

mod confinement;
mod site;
mod teardown;
