//! The append-only file.

mod folder;
mod frame;
mod log;
mod manifest;
mod padding;
pub mod scan;
pub mod syntax;
mod writer;

pub use folder::{Folder, Layout};
pub use log::{AppendLog, Progress, Settings};
pub use manifest::{Manifest, Part};
