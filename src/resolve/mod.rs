//! What a spec means.

mod feed;

pub use self::feed::Feed;
