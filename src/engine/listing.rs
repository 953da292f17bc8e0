//! Finding subscriptions, a page at a time.

use super::state::Engine;
use super::status::{Status, SubscriptionInfo};
use crate::delivery::{ConnectionId, SubscriptionEntry, SubscriptionId};
use crate::value::Value;

/// How many subscriptions are looked at before the engine is let go, so that a search of a million holds up no write.
const AT_ONCE: usize = 1000;

/// Which subscriptions to list. The default is the first 100 of all.
///
/// ```
/// # let db = livelite::Database::open_in_memory()?;
/// # let _live = db.subscribe("SELECT 1", ())?;
/// let mut listing = livelite::Listing::default();
/// listing.status = Some(livelite::Status::Live);
/// let page = db.manager().list(&listing);
/// assert_eq!((page.subscriptions.len(), page.next), (1, None));
/// # Ok::<(), livelite::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// At most this many.
    pub limit: usize,
    /// Only later ones: the `next` of the page before. That subscription need not exist any more.
    pub start_after: Option<SubscriptionId>,
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those that read this table.
    pub table: Option<String>,
    /// Only those of this connection.
    pub connection: Option<ConnectionId>,
    /// Only those that have each of these words in their label, SQL or parameters, in any ASCII case. A parameter may be written as in SQL. A number finds that number alone.
    pub search: Option<String>,
    /// Whether to fill in [`SubscriptionInfo::parameters`], which hold your users' data.
    pub parameters: bool,
}

impl Default for Listing {
    fn default() -> Self {
        Self {
            limit: 100,
            start_after: None,
            status: None,
            table: None,
            connection: None,
            search: None,
            parameters: false,
        }
    }
}

/// The answer to a [`Listing`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Page {
    /// In the order of their ids.
    pub subscriptions: Vec<SubscriptionInfo>,
    /// Where the next page starts, if there are more.
    pub next: Option<SubscriptionId>,
}

impl Engine {
    /// Adds to `found`, up to one more than the listing's limit. If it stops early, it returns the subscription to go on after.
    pub(crate) fn list_some(
        &self,
        listing: &Listing,
        after: Option<SubscriptionId>,
        found: &mut Vec<SubscriptionInfo>,
    ) -> Option<SubscriptionId> {
        for (count, subscription) in (1..).zip(self.delivery.after(after)) {
            if self.is_listed(subscription, listing) {
                let owned = |(name, value): (Option<&str>, &Value)| (name.map(Into::into), value.clone());
                let parameters =
                    listing.parameters.then(|| self.parameters(subscription).map(owned).collect());
                found.push(SubscriptionInfo { parameters, ..self.info(subscription) });
            }
            if found.len() > listing.limit {
                break;
            } else if count == AT_ONCE {
                return Some(subscription.id);
            }
        }
        None
    }

    pub(crate) fn is_listed(&self, subscription: &SubscriptionEntry, listing: &Listing) -> bool {
        let plan = self.queries.plan(subscription.query);
        let reads = |table: &String| {
            plan.is_ok_and(|plan| plan.tables.iter().any(|name| name.eq_ignore_ascii_case(table)))
        };
        // A list of parameters is shown with commas, and a long value is cut off.
        let words = listing.search.iter().flat_map(|text| text.split_whitespace());
        let mut words = words.map(|word| word.trim_end_matches([',', '…'])).filter(|word| !word.is_empty());
        listing.connection.is_none_or(|connection| self.delivery.connection_of(subscription).0 == connection)
            && listing.table.as_ref().is_none_or(reads)
            && listing.status.is_none_or(|status| self.status(subscription) == status)
            && words.all(|word| self.mentions(subscription, word))
    }

    fn mentions(&self, subscription: &SubscriptionEntry, word: &str) -> bool {
        let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
        let is_in = |text: &str| match is_number {
            true => text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits == word),
            false => {
                text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
            }
        };
        let options = &subscription.options;
        options.label.as_deref().is_some_and(is_in)
            || is_in(&options.sql)
            || self.parameters(subscription).any(|(name, value)| {
                is_in(&value.to_string())
                    || is_in(&format!("{} = {}", name.unwrap_or(""), value.to_literal()))
            })
    }

    /// The subscriber's own, without the literals that its template has made parameters of. Without a plan, it is all of them, unnamed.
    fn parameters(&self, subscription: &SubscriptionEntry) -> impl Iterator<Item = (Option<&str>, &Value)> {
        let plan = self.queries.plan(subscription.query).ok();
        let unnamed = plan.is_none().then(|| std::iter::repeat(None)).into_iter().flatten();
        plan.into_iter()
            .flat_map(|plan| plan.slots.each())
            .chain(unnamed)
            .zip(self.queries.params(subscription.query))
    }
}
