//! What applications hold of their subscriptions.

mod feed;
mod handle;
mod manager;
mod subscriber;
mod subscription;

pub use feed::ChangeFeed;
pub use handle::SubscriptionHandle;
pub use manager::SubscriptionManager;
pub use subscriber::{Event, Subscriber};
pub use subscription::Subscription;
