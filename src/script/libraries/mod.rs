//! The libraries that Redis gives to scripts. Their error texts are Redis's.

pub mod base;
pub mod cjson;
pub mod cmsgpack;
pub mod random;
pub mod redis;
pub mod structs;
