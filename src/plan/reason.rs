//! Why a query cannot be analysed or patched.

use crate::syntax::Unparsed;

/// The end of the sentence "It is rerun because …".
pub(super) type Reason = std::borrow::Cow<'static, str>;

pub(super) const UNUSUAL: &str = "it uses syntax that livelite does not analyse";
pub(super) const TOO_COMPLEX: &str = "it is too long or too deeply nested to analyse";

impl From<Unparsed> for Reason {
    fn from(why: Unparsed) -> Self {
        Self::Borrowed(if why == Unparsed::TooDeep { TOO_COMPLEX } else { UNUSUAL })
    }
}
