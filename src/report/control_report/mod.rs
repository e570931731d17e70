//! The formats of `report --controls`. Each takes a record that has controls, and writes text. The
//! HTML's part is in `html/controls.rs`.

pub mod exceptions;
pub mod junit;
pub mod markdown;
pub mod rows;
pub mod summary;
pub mod table;
pub mod wording;
