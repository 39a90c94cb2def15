//! What the commands do, each a short composition of the layers below.

mod assumption;
pub mod bench;
pub mod compare;
pub mod diagnose;
pub mod executor;
mod experiments;
pub mod inspect;
pub mod merge;
pub mod qualify;
pub mod recover;
pub mod run;
pub mod survey;
pub mod verify;
