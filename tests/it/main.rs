//! Tests that use Larder as its users do: over the wire, or as a program.

#[cfg(feature = "cli")]
mod command_line;
mod differential;
mod persistence;
