//! Passes that make code smaller and plainer on any machine.

pub(crate) mod dead_code;
