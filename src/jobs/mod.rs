//! What the commands do, each a short composition of the layers below.

pub mod bench;
pub mod compare;
pub mod diagnose;
pub mod executor;
pub mod inspect;
pub mod survey;
pub mod verify;
