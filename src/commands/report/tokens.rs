//! The tokens that were minted for service accounts, and the requests that were made with each.

use foldhash::HashMap;

use super::counts::RequestCounts;
use super::mint::Mint;
use crate::query::aggregator::write_key;
use crate::request::CallerKind;
use crate::sys::recent_map::RecentMap;

/// The limit applies to each kind of caller, so that the tokens of kubelets cannot crowd out a
/// person's.
const MAX_TOKENS: usize = if cfg!(test) { 4 } else { 5000 };

pub struct MintedToken {
    pub mint: Mint,
    /// The requests made with the token, or `None` if the log does not have its ID.
    pub uses: Option<RequestCounts>,
}

/// The uses of credentials whose minting has not been read. The older half is forgotten when full.
#[derive(Default)]
struct EarlyUses {
    uses: RecentMap<Box<[u8]>, RequestCounts, MAX_TOKENS>,
    /// The time of the latest use that was forgotten.
    forgotten_until: Option<i64>,
}

impl EarlyUses {
    fn add(&mut self, key: &[u8], uses: &RequestCounts) {
        let mut sum = self.take(key);
        sum.add(uses);
        self.uses.insert(key.into(), sum, |forgotten| {
            self.forgotten_until = self.forgotten_until.max(Some(forgotten.last));
        });
    }

    fn take(&mut self, key: &[u8]) -> RequestCounts {
        self.uses.remove(key).unwrap_or_default()
    }

    /// No token is used before it is minted, so a log in the order of time loses nothing.
    fn may_have_forgotten(&self, minted: Option<i64>) -> bool {
        self.forgotten_until.is_some() && self.forgotten_until >= minted
    }
}

#[derive(Default)]
pub struct Tokens {
    /// The tokens that have an ID, by its key. Their uses are exact from the minting on.
    listed: HashMap<Box<[u8]>, MintedToken>,
    nameless: Vec<MintedToken>,
    listed_by_caller: [usize; 3],
    /// The uses of other credentials. One server's log may have them before another's has the
    /// minting.
    other_uses: EarlyUses,
    /// The number of listed tokens that may lack uses, as those came too long before the minting in
    /// the input.
    pub maybe_short: u64,
    pub minted: u64,
    pub left_out: u64,
}

impl Tokens {
    pub fn add_mint(&mut self, mint: Mint) {
        let mut key = Vec::new();
        write_key(&mut key, &[mint.credential.as_bytes()]);
        if self.listed.contains_key(&key[..]) {
            return;
        }
        self.minted += 1;
        let listed = &mut self.listed_by_caller[CallerKind::of(&mint.user) as usize];
        if *listed == MAX_TOKENS {
            self.left_out += 1;
            return;
        }
        *listed += 1;
        if mint.credential.is_empty() {
            self.nameless.push(MintedToken { mint, uses: None });
        } else {
            self.maybe_short += u64::from(self.other_uses.may_have_forgotten(mint.time));
            let uses = Some(self.other_uses.take(&key));
            self.listed.insert(key.into(), MintedToken { mint, uses });
        }
    }

    /// `key` is from [`write_key`], with the credential's ID as its one column.
    pub fn add_uses(&mut self, key: &[u8], uses: &RequestCounts) {
        match self.listed.get_mut(key).and_then(|token| token.uses.as_mut()) {
            Some(sum) => sum.add(uses),
            None => self.other_uses.add(key, uses),
        }
    }

    /// The tokens that people minted come first, and among them the latest.
    pub fn sorted(&self) -> Vec<&MintedToken> {
        let mut tokens = Vec::from_iter(self.listed.values().chain(&self.nameless));
        tokens.sort_by_key(|it| (CallerKind::of(&it.mint.user), std::cmp::Reverse(&it.mint)));
        tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mint(user: &str, id: usize) -> Mint {
        Mint {
            time: None,
            user: user.into(),
            account: String::new(),
            credential: id.to_string(),
            lifetime_seconds: None,
            is_lifetime_requested: false,
            bound_to: String::new(),
        }
    }

    fn use_once(tokens: &mut Tokens, id: usize) {
        let mut key = Vec::new();
        write_key(&mut key, &[id.to_string().as_bytes()]);
        tokens.add_uses(&key, &RequestCounts { requests: 1, ..RequestCounts::default() });
    }

    #[test]
    fn a_persons_token_and_its_one_use_outlast_any_number_of_others() {
        let mut tokens = Tokens::default();
        (1..100).for_each(|id| tokens.add_mint(mint("system:node:a", id)));
        tokens.add_mint(mint("ann", 0));
        (0..1000).for_each(|id| use_once(&mut tokens, id));
        let first = tokens.sorted()[0];
        assert_eq!((&*first.mint.user, first.uses.unwrap().requests), ("ann", 1));
        assert_eq!((tokens.minted, tokens.left_out, tokens.maybe_short), (100, 95, 0));
    }
}
